//! `OPERATOR manifests`, and running an operator under the role in them.

mod forms;
mod rights;
mod schemas;
mod support;
