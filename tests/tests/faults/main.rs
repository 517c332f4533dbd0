//! The faults that operators meet in the field, and how soon Windlass is over them.

mod chaos;
mod operator;
