//! Gives up root before a build or a program starts, where the server has it.
//!
//! The runner becomes `nobody`, in the groups that own the GPU's device nodes, and drops its capabilities. A container
//! may not allow a change of user. The runner then stays user 0, and still drops them.
//!
//! One capability may stay. Root's toolkit, libraries or `TMPDIR` are often in a folder that only root may enter, and
//! `CAP_DAC_OVERRIDE` gets there. Landlock applies all the same, so it opens nothing that the rules do not list. A
//! program keeps it only if one of those is out of its reach. A build always does, since the thousands of files that
//! it may read cannot all be tried first.
//!
//! Like Landlock and seccomp, all of this is for the calling thread, and for what that starts.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown, lchown};
use std::path::Path;

use landlock::AccessFs;
use rustix::fs::{Access, AtFlags, CWD, FileType, accessat, fstat};
use rustix::process::{
    DumpableBehavior, Gid, Pid, Uid, geteuid, parent_process_death_signal, set_dumpable_behavior,
    set_parent_process_death_signal,
};
use rustix::thread::{
    CapabilitiesSecureBits, CapabilitySet, CapabilitySets, capabilities, capabilities_secure_bits,
    configure_capability_in_ambient_set, set_capabilities, set_capabilities_secure_bits, set_thread_groups,
    set_thread_res_gid, set_thread_res_uid,
};
use walkdir::WalkDir;

use super::files::Rule;
use super::profile::Profile;

/// As a user and as a group.
const NOBODY: u32 = 65534;

/// The first four are for the change. The server needs the rest to kill another user's runner and clear its folder.
const FOR_ANOTHER_USER: CapabilitySet = CapabilitySet::SETUID
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER);

pub fn give_up(profile: Profile, rules: &[Rule]) -> io::Result<()> {
    let (folder, is_build) = match profile {
        Profile::Kernels { .. } => return Ok(()),
        Profile::Build { folder, .. } => (folder, true),
        Profile::Program { folder, .. } => (folder, false),
    };
    let held = capabilities(None)?;
    if held.permitted.is_empty() {
        return Ok(());
    }
    let (mut needed, mut groups) = (vec![(folder, Access::WRITE_OK)], Vec::new());
    for (path, access) in rules.iter().flat_map(|(paths, access)| paths.iter().map(move |path| (path, access))) {
        let Ok(metadata) = path.metadata() else { continue };
        let is_written_device = metadata.file_type().is_char_device() && access.contains(AccessFs::WriteFile);
        needed.push((path, if is_written_device { Access::READ_OK | Access::WRITE_OK } else { Access::READ_OK }));
        if is_written_device && metadata.gid() != 0 {
            groups.push(Gid::from_raw(metadata.gid()));
        }
    }

    let death_signal = parent_process_death_signal()?;
    // It fails where a user namespace has no such user.
    if geteuid().is_root() && held.effective.contains(FOR_ANOTHER_USER) && become_nobody(&groups).is_ok() {
        hand_over(folder);
    }
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: held.permitted, inheritable: none })?;
    let is_in_reach = |&(path, access): &(&Path, Access)| accessat(CWD, path, access, AtFlags::EACCESS).is_ok();
    let needs_override = is_build || !needed.iter().all(is_in_reach);
    let kept = if needs_override { held.permitted & CapabilitySet::DAC_OVERRIDE } else { none };
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: kept })?;
    if !is_build {
        // A change of user makes /proc/self root's, and the driver expects it to be the process's own.
        set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    } else if !kept.is_empty() {
        // So that the compilers have it too. Without it, most toolkits still work.
        let _ = configure_capability_in_ambient_set(kept, true);
    }
    // A change of user clears it.
    Ok(set_parent_process_death_signal(death_signal)?)
}

/// Runs `look` so that it may see into `/proc/PID`. Root needs `CAP_SYS_PTRACE` for another user's, which containers
/// lack, so there this thread takes that user's place for a moment.
#[expect(unsafe_code, reason = "neither std nor rustix offers setfsuid")]
pub fn as_user_of<T>(pid: Pid, look: impl FnOnce() -> T) -> T {
    let may_trace = || capabilities(None).is_ok_and(|held| held.effective.contains(CapabilitySet::SYS_PTRACE));
    match Path::new(&format!("/proc/{pid}")).metadata() {
        Ok(process) if process.uid() == NOBODY && geteuid().is_root() && !may_trace() => {
            // SAFETY: they take and give only numbers.
            let switch = |(user, group)| unsafe { (libc::setfsuid(user) as u32, libc::setfsgid(group) as u32) };
            let own = switch((NOBODY, NOBODY));
            let seen = look();
            switch(own);
            seen
        }
        _ => look(),
    }
}

fn become_nobody(groups: &[Gid]) -> io::Result<()> {
    // Capabilities then outlast the change, and `access`, by which g++ finds its parts, heeds them.
    set_capabilities_secure_bits(capabilities_secure_bits()? | CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
    set_thread_groups(groups)?;
    let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    set_thread_res_gid(group, group, group)?;
    Ok(set_thread_res_uid(user, user, user)?)
}

/// On a file system with no owners this fails, and the folder then counts as out of reach.
fn hand_over(folder: &Path) {
    for entry in WalkDir::new(folder).into_iter().flatten() {
        let _ = lchown(entry.path(), Some(NOBODY), Some(NOBODY));
    }
    // Opening /dev/stdout opens the pipe anew.
    for output in [io::stdout().as_fd(), io::stderr().as_fd()] {
        if fstat(output).is_ok_and(|about| FileType::from_raw_mode(about.st_mode) == FileType::Fifo) {
            let _ = fchown(output, Some(NOBODY), Some(NOBODY));
        }
    }
}
