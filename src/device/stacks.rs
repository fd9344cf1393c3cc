//! Call stacks, each kept once, so that a `Site` can name a whole one and still be a number.

use rustc_hash::FxHashMap;

use crate::rules::Site;

/// Recursion can make any number of stacks, so only this many frames of one are kept, and once there are this many
/// stacks, only the innermost two.
const MAX_FRAMES: usize = 16;
const MAX_DEEP_STACKS: usize = 1 << 16;

#[derive(Debug, PartialEq)]
pub struct StackFrame {
    /// As it is written where it is defined, and again with its namespaces and its class.
    pub function: String,
    pub full_name: String,
    /// Its file and its line, as `ptx::line_code` numbers them.
    pub line: u32,
}

#[derive(Default)]
pub struct Stacks {
    /// By a site's stack number, which counts from 1.
    all: Vec<Box<[StackFrame]>>,
    by_code: FxHashMap<Box<[u64]>, Site>,
}

impl Stacks {
    /// `code` has the front end's own number for each frame, such as a return address, innermost first. They are only
    /// described if the stack is new.
    pub fn intern(&mut self, code: impl Iterator<Item = u64>, describe: impl Fn(u64) -> StackFrame) -> Site {
        let code = Box::from_iter(code.take(if self.all.len() < MAX_DEEP_STACKS { MAX_FRAMES } else { 2 }));
        *self.by_code.entry(code).or_insert_with_key(|code| {
            let frames = Box::from_iter(code.iter().map(|&frame| describe(frame)));
            let line = frames.first().map_or(0, |innermost| innermost.line);
            self.all.push(frames);
            Site::with_stack(line, self.all.len() as u32)
        })
    }

    /// Innermost first. A site that is only a line or a step is a stack of one, and has none here.
    pub fn frames(&self, site: Site) -> &[StackFrame] {
        (site.stack() as usize).checked_sub(1).map_or(&[], |index| &self.all[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_is_one_place_whatever_led_there() {
        let mut stacks = Stacks::default();
        let frame =
            |code: u64| StackFrame { function: format!("f{code}"), full_name: String::new(), line: code as u32 };
        let [first, other, again] = [[7, 20], [7, 30], [7, 20]].map(|code| stacks.intern(code.into_iter(), frame));
        assert_eq!([first, other, again], [Site::at_line(7); 3]);
        assert_eq!((first.stack(), stacks.frames(other)), (again.stack(), &[frame(7), frame(30)][..]));
        let endless = stacks.intern(1.., frame);
        assert_eq!((stacks.frames(endless).len(), stacks.frames(Site::at_line(7)).len()), (MAX_FRAMES, 0));
    }
}
