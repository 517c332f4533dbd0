//! The faults that operators meet in the field, and how soon Windlass is over them.

mod bounds;
mod chaos;
mod operator;
mod outages;
mod rig;
mod schemas;
mod scripted;
mod secrecy;
mod selectors;
mod watches;
