//! The little that it takes to run kernels of any kind on a GPU, for checking them there. Work runs in the order given.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use super::{Error, Result};
use crate::parallel::lock;

/// More is asked for in steps of this size.
const GRANT_BYTES: u64 = 4 << 20;

/// Addresses are the card's own. Any thread may call it.
pub trait Card: Send + Sync {
    /// Its name, or `None` if it is no real GPU.
    fn name(&self) -> Option<&str>;
    /// The most that one block may have.
    fn shared_bytes(&self) -> u64;
    fn multiprocessors(&self) -> u64;

    fn allocate(&self, bytes: u64, side: Side) -> Result<u64>;
    fn free(&self, address: u64, side: Side);
    fn fill(&self, to: u64, value: u8, bytes: u64) -> Result<()>;
    fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()>;
    fn upload(&self, to: u64, from: &[u8]) -> Result<()>;
    /// It waits for all earlier work, and fails if that did.
    fn download(&self, to: &mut [u8], from: u64) -> Result<()>;
    /// For all work, that of libraries too.
    fn wait(&self) -> Result<()>;

    /// The module is kept for as long as the card is.
    fn load(&self, ptx: &str) -> Result<ModuleId>;
    fn variable(&self, module: ModuleId, name: &str) -> Result<u64>;
    fn kernel(&self, module: ModuleId, name: &str) -> Result<KernelId>;
    fn launch(&self, kernel: KernelId, grid: Grid, arguments: &[u8]) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Device,
    /// Pinned memory, which the host and the card reach by the same address.
    Host,
}

#[derive(Debug, Clone, Copy)]
pub struct ModuleId(pub usize);

#[derive(Debug, Clone, Copy)]
pub struct KernelId(pub usize);

#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// It fails unless all blocks can run at once.
    pub is_cooperative: bool,
}

/// Asks whether so many more bytes may be taken.
pub type Grantor = Box<dyn FnMut(u64) -> bool + Send>;

/// A card, with the budget for its memory.
pub struct OpenCard {
    card: Box<dyn Card>,
    account: Mutex<Account>,
    /// Of arrays, for the host or the emulator.
    pub fetched_bytes: AtomicU64,
}

/// The driver's pool keeps what is freed, so no grant is given back.
struct Account {
    used_bytes: u64,
    granted_bytes: u64,
    ask: Grantor,
}

/// An allocation, which is freed when it is dropped.
pub struct CardMemory {
    pub card: Arc<OpenCard>,
    pub address: u64,
    /// What was asked for, rounded up so that kernels may work on whole words.
    pub bytes: u64,
    /// `None` if it is borrowed.
    side: Option<Side>,
}

impl OpenCard {
    pub fn new(card: impl Card + 'static, ask: Grantor) -> Arc<Self> {
        let account = Mutex::new(Account { used_bytes: 0, granted_bytes: 0, ask });
        Arc::new(Self { card: Box::new(card), account, fetched_bytes: AtomicU64::new(0) })
    }

    /// With no limit but the card's own.
    pub fn unlimited(card: impl Card + 'static) -> Arc<Self> {
        Self::new(card, Box::new(|_| true))
    }
}

impl Deref for OpenCard {
    type Target = dyn Card;

    fn deref(&self) -> &Self::Target {
        &*self.card
    }
}

impl CardMemory {
    pub fn new(card: &Arc<OpenCard>, bytes: u64) -> Result<Self> {
        Self::on(Side::Device, card, bytes)
    }

    pub fn on(side: Side, card: &Arc<OpenCard>, bytes: u64) -> Result<Self> {
        let (bytes, mut account) = (bytes.max(1).next_multiple_of(16), lock(&card.account));
        let lacking = (account.used_bytes + bytes).saturating_sub(account.granted_bytes);
        if lacking > 0 {
            let steps = [lacking.next_multiple_of(GRANT_BYTES), lacking];
            account.granted_bytes += steps.into_iter().find(|&more| (account.ask)(more)).ok_or(Error::OutOfMemory)?;
        }
        let address = card.allocate(bytes, side)?;
        account.used_bytes += bytes;
        Ok(Self { card: Arc::clone(card), address, bytes, side: Some(side) })
    }

    /// Another's memory, which must outlive this and is never to be written.
    pub fn borrowed(card: &Arc<OpenCard>, address: u64, bytes: u64) -> Self {
        Self { card: Arc::clone(card), address, bytes, side: None }
    }

    pub fn make_writable(&mut self) -> Result<()> {
        if self.side.is_none() {
            let copy = Self::new(&self.card, self.bytes)?;
            copy.copy_from(self)?;
            *self = copy;
        }
        Ok(())
    }

    /// They were asked for with the same size.
    pub fn copy_from(&self, other: &Self) -> Result<()> {
        self.card.copy(self.address, other.address, other.bytes)
    }
}

impl Drop for CardMemory {
    fn drop(&mut self) {
        if let Some(side) = self.side {
            self.card.free(self.address, side);
            lock(&self.card.account).used_bytes -= self.bytes;
        }
    }
}
