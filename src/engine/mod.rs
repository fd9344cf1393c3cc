//! Handles, symbols and budgets: every rule, written once, above both back ends.
//! It is synchronous, runs on the worker thread alone, and checks a request in full before it changes anything.

mod buffers;
mod contents;
mod error;
mod ids;
mod launch;
mod ledger;
mod loans;
mod managed;
mod state;

pub use buffers::{BufferInfo, Version};
pub use contents::{Page, Timed};
pub use error::{Error, Result};
pub use ids::{ForeignId, Headcount, Instance, Owner, Scope};
pub use launch::{KernelCall, Queued, count_launches};
pub use ledger::{Budget, Ledger, OverBudget, Pool, Reservation};
pub use loans::{Borrower, Lent, Loan, NotApplied};
pub use managed::room_on_device;
pub use state::{Draft, Engine};

use self::contents::check_alike;
