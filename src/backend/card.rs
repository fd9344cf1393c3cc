//! The little that it takes to run kernels of any kind on a GPU, for checking them there. Work runs in the order given.

use std::sync::Arc;

use super::Result;

/// Addresses are the card's own. Any thread may call it.
pub trait Card: Send + Sync {
    /// Its name, or `None` if it is no real GPU.
    fn name(&self) -> Option<&str>;
    /// The most that one block may have.
    fn shared_bytes(&self) -> u64;

    fn allocate(&self, bytes: u64) -> Result<u64>;
    fn free(&self, address: u64);
    fn fill(&self, to: u64, value: u8, bytes: u64) -> Result<()>;
    fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()>;
    fn upload(&self, to: u64, from: &[u8]) -> Result<()>;
    /// It waits for all earlier work, and fails if that did.
    fn download(&self, to: &mut [u8], from: u64) -> Result<()>;

    /// The module is kept for as long as the card is.
    fn load(&self, ptx: &str) -> Result<ModuleId>;
    fn variable(&self, module: ModuleId, name: &str) -> Result<u64>;
    fn launch(&self, module: ModuleId, kernel: &str, grid: Grid, arguments: &[u8]) -> Result<()>;
}

#[derive(Debug, Clone, Copy)]
pub struct ModuleId(pub usize);

#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

/// An allocation, which is freed when it is dropped.
pub struct CardMemory {
    pub card: Arc<dyn Card>,
    pub address: u64,
}

impl CardMemory {
    pub fn new(card: &Arc<dyn Card>, bytes: u64) -> Result<Self> {
        Ok(Self { address: card.allocate(bytes.max(1))?, card: Arc::clone(card) })
    }
}

impl Drop for CardMemory {
    fn drop(&mut self) {
        self.card.free(self.address);
    }
}
