//! Orders a function's instructions so that running the earliest of a warp's paths first brings them together again,
//! as a GPU does. The text's own order will not do, since compilers move cold code to the end.

use crate::emulator::program::{Instruction, Op};

/// Fills in each `rank`, and gives the number of loops around each instruction. Branches are counted from `code[0]`.
pub fn rank(code: &mut [Instruction]) -> Vec<u32> {
    let successors: Vec<Vec<usize>> = (0..code.len()).map(|at| successors(code, at)).collect();
    let depths = loop_depths(&successors);
    // What is visited first ends up last, so the ways out of a loop are visited before its body.
    let mut preferred = successors;
    preferred.iter_mut().for_each(|next| next.sort_by_key(|&to| (depths[to], std::cmp::Reverse(to))));
    for (rank, at) in reverse_postorder(&preferred).into_iter().enumerate() {
        code[at].rank = rank as u32;
    }
    depths
}

pub fn successors(code: &[Instruction], at: usize) -> Vec<usize> {
    let (mut next, falls_through) = match &code[at].op {
        Op::Branch(target) => (vec![*target], false),
        Op::BranchIndexed { targets, .. } => (targets.to_vec(), false),
        Op::Return | Op::Exit | Op::Trap => (Vec::new(), false),
        _ => (Vec::new(), true),
    };
    next.extend((falls_through || code[at].guard.is_some()).then_some(at + 1));
    next
}

fn reverse_postorder(successors: &[Vec<usize>]) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; successors.len()]);
    let mut path = vec![(0, 0)];
    is_seen[0] = true;
    while let Some((at, tried)) = path.last_mut() {
        let Some(&next) = successors[*at].get(*tried) else {
            order.push(*at);
            path.pop();
            continue;
        };
        *tried += 1;
        if !std::mem::replace(&mut is_seen[next], true) {
            path.push((next, 0));
        }
    }
    order.reverse();
    order
}

fn loop_depths(successors: &[Vec<usize>]) -> Vec<u32> {
    let order = reverse_postorder(successors);
    let (mut position, mut predecessors) = (vec![0; successors.len()], vec![Vec::new(); successors.len()]);
    for (index, &at) in order.iter().enumerate() {
        position[at] = index;
        successors[at].iter().for_each(|&next| predecessors[next].push(at));
    }
    let (mut depths, mut counted_for) = (vec![0; successors.len()], vec![usize::MAX; successors.len()]);
    for &header in &order {
        let is_inside = |at: &usize| position[*at] >= position[header];
        let mut body: Vec<usize> = predecessors[header].iter().copied().filter(is_inside).collect();
        while let Some(at) = body.pop() {
            if std::mem::replace(&mut counted_for[at], header) != header {
                depths[at] += 1;
                body.extend(predecessors[at].iter().copied().filter(is_inside));
            }
        }
    }
    depths
}
