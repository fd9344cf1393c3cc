//! The phrases that a kernel's findings are made of: its threads, and its memory by the user's names.

use super::evidence::InKernel;
use crate::emulator::{Memory, PointerOrigin, Thread, Touch, Verb};
use crate::explain::names::{HEAP_BLOCK_NAME, Scene, extent};
use crate::rules::Site;

/// Holds what one finding's message is built from, and collects the other lines that it points to.
pub struct Reporter<'a> {
    pub scene: Scene<'a>,
    pub launch: Site,
    pub mistake: &'a InKernel,
    pub related: Vec<(u32, String)>,
}

impl Reporter<'_> {
    /// A line of 0 is unknown, and is dropped later.
    pub fn add_related(&mut self, line: u32, label: &str) {
        self.related.push((line, label.to_owned()));
    }

    /// As in "line 7".
    pub fn line(&self, line: u32) -> String {
        if self.scene.is_program() { self.scene.site(Site::at_line(line)) } else { format!("line {line}") }
    }

    /// As in "thread 10", or "thread (1, 2) of block 3".
    pub fn thread(&self, thread: Thread) -> String {
        crate::explain::names::thread(thread, self.mistake.shape)
    }

    /// As in "stores element 10 of `d`".
    pub fn access(&self, touch: &Touch) -> String {
        format!("{} {}", thread_verb(touch.verb), self.place(touch))
    }

    pub fn place(&self, touch: &Touch) -> String {
        let (start, end) = (touch.offset, touch.offset + i64::from(touch.bytes));
        let part = match (self.element_bytes(touch), &touch.memory) {
            (_, Memory::Local { variable: Some((_, None)), .. }) => return self.memory(&touch.memory),
            // An access to a member is one to its element.
            (Some(size), _) => {
                extent(start.div_euclid(size) * size..((end - 1).div_euclid(size) + 1) * size, Some(size))
            }
            (None, _) => extent(start..end, None),
        };
        let is_row =
            matches!(touch.memory, Memory::Local { variable: Some((_, Some(size))), .. } if size > touch.bytes.into());
        format!("{}{part} of {}", if is_row { "part of " } else { "" }, self.memory(&touch.memory))
    }

    /// `None` if the access is not of whole elements, or of a part of one struct.
    pub fn element_bytes(&self, touch: &Touch) -> Option<i64> {
        let (declared, is_number) = match touch.memory {
            Memory::Global(id) => (self.scene.element_bytes(id), self.scene.names.allocation(id).dtype.is_some()),
            Memory::Local { variable: Some((_, element_bytes)), .. } => (element_bytes, false),
            _ => (self.mistake.shared_element_bytes, false),
        };
        let (size, bytes) = (declared.unwrap_or(touch.element_bytes.into()) as i64, i64::from(touch.bytes));
        (declared.is_some() && !is_number || touch.offset % size == 0 && bytes % size == 0).then_some(size)
    }

    /// What the kernel's own code calls it.
    pub fn name(&self, memory: &Memory) -> Option<String> {
        match memory {
            Memory::Global(id) if self.scene.name(*id) == HEAP_BLOCK_NAME => None,
            Memory::Global(id) => self.mistake.own_name.clone().or_else(|| Some(self.scene.name(*id).into())),
            Memory::Shared { name, .. } | Memory::DynamicShared { name, .. } => Some(name.clone()),
            Memory::Local { variable, .. } => variable.as_ref().map(|(name, _)| name.clone()),
            Memory::Parameters { .. } => None,
        }
    }

    /// As `name`, for advice.
    pub fn array(&self, memory: &Memory) -> String {
        self.name(memory).map_or("the array".into(), |name| format!("`{name}`"))
    }

    pub fn memory(&self, memory: &Memory) -> String {
        match (memory, self.name(memory)) {
            (&Memory::Global(id), Some(own)) => match self.scene.name(id) {
                outer if outer == own || outer.contains(' ') => format!("`{own}`"),
                outer if self.scene.is_program() => format!("`{own}` (the host's `{outer}`)"),
                outer => format!("`{outer}`"),
            },
            (Memory::Global(_), None) => "a block from the device heap".into(),
            (Memory::Local { variable: Some((name, Some(_))), .. }, _) => format!("the local array `{name}`"),
            (Memory::Local { .. }, Some(name)) => format!("part of the local variable `{name}`"),
            (Memory::Local { .. }, None) => "a local array".into(),
            (_, Some(name)) => format!("`{name}`"),
            (_, None) => "the kernel's parameters".into(),
        }
    }

    pub fn pointer_name(&self, origin: PointerOrigin) -> Option<String> {
        match origin {
            PointerOrigin::Parameter(_) => self.mistake.argument.map(|pointer| self.scene.text(pointer).to_owned()),
            PointerOrigin::Variable(id) | PointerOrigin::StoredIn(id) => Some(self.scene.name(id).to_owned()),
            PointerOrigin::Unknown | PointerOrigin::Shared(_) | PointerOrigin::Local(_) => None,
        }
    }
}

pub fn thread_verb(verb: Verb) -> &'static str {
    match verb {
        Verb::Load => "loads",
        Verb::Store => "stores",
        Verb::Atomic => "atomically updates",
    }
}
