//! What decides where a launch is checked.

use std::time::Duration;

/// What things cost, as the instructions that could be emulated in that time.
#[derive(Clone, Copy)]
pub struct Costs {
    pub(super) opening: u64,
    pub(super) compiling: u64,
    pub(super) launch: u64,
    /// For the price of one instruction, so many bytes are sent to the GPU, fetched piecemeal, or get their shadow there.
    pub(super) sent_bytes: u64,
    pub(super) fetched_bytes: u64,
    pub(super) shadowed_bytes: u64,
    /// Of an attempt that the emulator may have to repeat.
    pub(super) doubt: u64,
    /// What a kernel's mistakes are worth, to have them all named and counted.
    pub(super) exactness: u64,
    /// What it is worth to settle whether a kernel has any.
    pub(super) certainty: u64,
    /// A block that takes longer on the GPU is looked at, in case it never ends. If it seems sound, it gets more time.
    pub(super) patience: Duration,
    /// A kernel that never ends must not hold the GPU for ever.
    pub(super) max_patience: Duration,
}

impl Costs {
    pub const USUAL: Self = Self {
        opening: 50_000_000,
        compiling: 10_000_000,
        launch: 2_000,
        sent_bytes: 64,
        fetched_bytes: 8,
        shadowed_bytes: 16_384,
        doubt: 10_000_000,
        exactness: 50_000_000,
        certainty: 500_000_000,
        patience: Duration::from_secs(2),
        max_patience: Duration::from_secs(32),
    };
    /// For a project, where a launch of some length is seldom the last. It has no observed run to lose by the move.
    pub const EAGER: Self = Self { opening: 10_000_000, compiling: 2_000_000, ..Self::USUAL };
    /// For tests: every launch goes to the card.
    pub const NONE: Self = Self {
        opening: 0,
        compiling: 0,
        launch: 0,
        sent_bytes: u64::MAX,
        shadowed_bytes: u64::MAX,
        doubt: 0,
        patience: Duration::from_micros(100),
        ..Self::USUAL
    };
    /// And no mistake is worth emulating the whole launch.
    #[cfg(test)]
    pub const OF_NO_EXACTNESS: Self = Self { exactness: 0, patience: Duration::from_nanos(10), ..Self::NONE };
    /// Nor is any doubt.
    #[cfg(test)]
    pub const OF_NO_CERTAINTY: Self = Self { certainty: 0, ..Self::OF_NO_EXACTNESS };

    /// For a kernel that would not be given more time than this if it ran unchecked.
    pub fn within(self, time: Duration) -> Self {
        Self { patience: self.patience.min(time), max_patience: self.max_patience.min(time), ..self }
    }

    /// Launches of no more instructions are not worth moving to a GPU that is open already.
    pub fn of_move(self) -> u64 {
        self.compiling + self.launch
    }
}
