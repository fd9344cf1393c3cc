//! A block's asynchronous copies, until they are waited for. `copies` checks them.

use crate::emulator::lanes::Row;
use crate::emulator::races::Flag;

#[derive(Default)]
pub struct InFlight {
    pub copies: Vec<Copy>,
    /// By variable.
    pub words: Vec<Vec<Word>>,
}

#[derive(Default, Clone, Copy)]
pub enum Word {
    #[default]
    NeverCopiedTo,
    /// `refill_epoch` is that of the block's last barrier as the copy began, if an earlier one had landed there.
    Awaited {
        thread: u32,
        line: u32,
        refill_epoch: Option<u32>,
    },
    Landed,
}

/// One instruction's, in some lanes of a warp.
#[derive(Clone)]
pub struct Copy {
    pub first_thread: u32,
    pub lanes: u32,
    pub instruction: usize,
    pub line: u32,
    pub variable: usize,
    pub offsets: Row,
    /// How many groups its threads have committed since it began.
    pub commits: u32,
    /// The phase of an `mbarrier` that waits for it. Its landing has then been recorded.
    pub awaited_by: Option<Flag>,
}

impl InFlight {
    pub fn clear(&mut self) {
        self.copies.clear();
        self.words.iter_mut().for_each(Vec::clear);
    }

    /// Those of these lanes. Any that other lanes made too are split.
    pub fn of(&mut self, first_thread: u32, lanes: u32) -> impl Iterator<Item = &mut Copy> {
        for index in 0..self.copies.len() {
            let copy = &mut self.copies[index];
            if copy.first_thread == first_thread && copy.lanes & lanes != 0 && copy.lanes & !lanes != 0 {
                let others = Copy { lanes: copy.lanes & !lanes, ..copy.clone() };
                copy.lanes &= lanes;
                self.copies.push(others);
            }
        }
        self.copies.iter_mut().filter(move |copy| copy.first_thread == first_thread && copy.lanes & lanes != 0)
    }
}
