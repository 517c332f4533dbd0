//! The client, the cache and the controller, against a real kube-apiserver.

mod cache;
mod children;
mod controllers;
mod deletes;
mod edits;
mod own_writes;
mod reads;
mod rig;
mod sources;
mod writes;
