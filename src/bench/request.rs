//! A suite, with a value for each of its options: what a runner is sent.

use serde::{Deserialize, Serialize};

use super::{Settings, Suite};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub suite: Suite,
    pub settings: Settings,
}
