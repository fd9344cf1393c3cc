//! The order in which a grid's blocks start.
//!
//! That is by number, as on a GPU. But a launch may be too long to finish, and wrong indices mostly show at the edges
//! of a grid. So a long launch runs its last block, its other corners and its edges before the rest.

use std::collections::HashSet;

/// Of each edge of the grid, no more blocks than this are moved forward.
const MOST_EDGE_BLOCKS: u32 = 1024;

#[derive(Default)]
pub struct BlockOrder {
    next_by_number: u64,
    /// The next is last.
    edges: Vec<u64>,
    moved_forward: HashSet<u64>,
}

impl BlockOrder {
    /// It must not be called more often than there are blocks.
    pub fn next_block(&mut self) -> u64 {
        self.edges.pop().unwrap_or_else(|| {
            let number = (self.next_by_number..).find(|it| !self.moved_forward.contains(it)).unwrap_or_default();
            self.next_by_number = number + 1;
            number
        })
    }

    pub fn put_edges_first(&mut self, grid: [u32; 3]) {
        let number = |[x, y, z]: [u32; 3]| {
            (u64::from(z) * u64::from(grid[1]) + u64::from(y)) * u64::from(grid[0]) + u64::from(x)
        };
        let corner = |bits: u32| std::array::from_fn(|axis| if bits >> axis & 1 == 0 { grid[axis] - 1 } else { 0 });
        let corners: Vec<[u32; 3]> = (0..8).map(corner).collect();
        let mut blocks = corners.clone();
        // The one edge of a grid with one dimension is the whole grid.
        if grid.iter().filter(|&&extent| extent > 1).count() > 1 {
            for (mut block, axis) in corners.into_iter().flat_map(|corner| (0..3).map(move |axis| (corner, axis))) {
                for index in 0..grid[axis].min(MOST_EDGE_BLOCKS) {
                    block[axis] = index;
                    blocks.push(block);
                }
            }
        }
        self.edges = blocks.into_iter().map(number).collect();
        self.edges.retain(|&block| block >= self.next_by_number && self.moved_forward.insert(block));
        self.edges.reverse();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(grid: [u32; 3]) -> Vec<u64> {
        let mut order = BlockOrder::default();
        let mut blocks = vec![order.next_block()];
        order.put_edges_first(grid);
        blocks.extend((1..grid.iter().product::<u32>()).map(|_| order.next_block()));
        blocks
    }

    #[test]
    fn edges_come_first_and_every_block_comes_once() {
        assert_eq!(order([5, 1, 1]), [0, 4, 1, 2, 3]);
        assert_eq!(order([4, 4, 1]), [0, 15, 12, 3, 13, 14, 7, 11, 4, 8, 1, 2, 5, 6, 9, 10]);
        for grid in [[1, 1, 1], [1, 7, 1], [3, 4, 5], [2000, 2, 1]] {
            let mut blocks = order(grid);
            blocks.sort_unstable();
            assert!(blocks.into_iter().eq(0..grid.iter().product::<u32>().into()), "{grid:?}");
        }
    }
}
