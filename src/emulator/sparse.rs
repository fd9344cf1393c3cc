//! A table by number that costs only what is put in it, so that a small launch on a large array stays small.

const LEAF_ENTRIES: usize = 512;

/// Entries that were never set may be missing, or hold their default.
pub struct Sparse<T>(Vec<Vec<T>>);

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Default> Sparse<T> {
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index / LEAF_ENTRIES)?.get(index % LEAF_ENTRIES)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        self.0.get_mut(index / LEAF_ENTRIES)?.get_mut(index % LEAF_ENTRIES)
    }

    #[inline(always)]
    pub fn entry(&mut self, index: usize) -> &mut T {
        if self.get(index).is_none() {
            self.grow_to(index);
        }
        &mut self.0[index / LEAF_ENTRIES][index % LEAF_ENTRIES]
    }

    #[cold]
    fn grow_to(&mut self, index: usize) {
        self.0.resize_with(self.0.len().max(index / LEAF_ENTRIES + 1), Vec::new);
        self.0[index / LEAF_ENTRIES].resize_with(index % LEAF_ENTRIES + 1, T::default);
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.0.iter().enumerate().flat_map(|(leaf, entries)| (leaf * LEAF_ENTRIES..).zip(entries))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }

    /// In order.
    pub fn into_entries(self) -> impl Iterator<Item = (usize, T)> {
        self.0.into_iter().enumerate().flat_map(|(leaf, entries)| (leaf * LEAF_ENTRIES..).zip(entries))
    }
}
