//! C functions that `build.rs` exports from the binary for a program's library to call: the budget's checks, which the
//! plain library's shim puts around the real runtime's allocators, and `tmpfile`.
#![expect(unsafe_code, reason = "these functions are exported to C")]

use std::ffi::c_int;
use std::os::fd::IntoRawFd;
use std::sync::{Mutex, PoisonError};

use crate::backend::Kind;
use crate::runner::channel::Channel;
use crate::runner::protocol::{FromProgram, LEAST_GRANT_BYTES};

/// By the shim's numbers.
const KINDS: [Kind; 3] = [Kind::Device, Kind::Managed, Kind::Pinned];

static SPENDING: Mutex<Option<Spending>> = Mutex::new(None);

struct Spending {
    channel: Channel,
    accounts: [Account; KINDS.len()],
    has_failed_call: bool,
}

#[derive(Default)]
struct Account {
    used: u64,
    granted: u64,
    /// The server keeps the same stack.
    grants: Vec<u64>,
}

pub fn install(channel: Channel) {
    let spending = Spending { channel, accounts: Default::default(), has_failed_call: false };
    *SPENDING.lock().unwrap_or_else(PoisonError::into_inner) = Some(spending);
}

/// Gives 0 to refuse.
#[unsafe(no_mangle)]
extern "C" fn gpumem_reserve(pool: c_int, bytes: usize) -> c_int {
    let is_granted = with_spending(|Spending { channel, accounts, .. }| {
        let ask = |bytes| channel.is_granted(&FromProgram::Reserve(KINDS[pool as usize], bytes));
        Some(accounts.get_mut(pool as usize)?.reserve(bytes as u64, ask))
    });
    is_granted.unwrap_or(false).into()
}

#[unsafe(no_mangle)]
extern "C" fn gpumem_release(pool: c_int, bytes: usize) {
    with_spending(|Spending { channel, accounts, .. }| {
        let give_back = || channel.send(&FromProgram::Release(KINDS[pool as usize]));
        accounts.get_mut(pool as usize).map(|account| account.release(bytes as u64, give_back))
    });
}

#[unsafe(no_mangle)]
extern "C" fn gpumem_note_failure() {
    with_spending(|spending| {
        let is_first = !std::mem::replace(&mut spending.has_failed_call, true);
        is_first.then(|| spending.channel.send(&FromProgram::CallFailed))
    });
}

fn with_spending<T>(work: impl FnOnce(&mut Spending) -> Option<T>) -> Option<T> {
    SPENDING.lock().unwrap_or_else(PoisonError::into_inner).as_mut().and_then(work)
}

impl Account {
    fn reserve(&mut self, bytes: u64, ask: impl FnOnce(u64) -> bool) -> bool {
        let wanted = self.used.saturating_add(bytes);
        if wanted > self.granted {
            let grant = (wanted - self.granted).max(LEAST_GRANT_BYTES);
            if !ask(grant) {
                return false;
            }
            self.granted += grant;
            self.grants.push(grant);
        }
        self.used = wanted;
        true
    }

    /// A little is kept, or a loop that allocates and frees would ask the server every time.
    fn release(&mut self, bytes: u64, mut give_back: impl FnMut()) {
        self.used = self.used.saturating_sub(bytes);
        loop {
            let spare = self.granted - self.used;
            let Some(grant) = self.grants.pop_if(|grant| *grant <= spare && spare > LEAST_GRANT_BYTES) else { return };
            self.granted -= grant;
            give_back();
        }
    }
}

/// glibc's own ignores `TMPDIR` and tries `/tmp`, which the sandbox refuses. A program's library finds this one first.
#[unsafe(no_mangle)]
extern "C" fn tmpfile() -> *mut libc::FILE {
    // After a failure, `errno` is still that of the call that failed.
    let Ok(file) = tempfile::tempfile() else { return std::ptr::null_mut() };
    // SAFETY: the descriptor is open, and the stream takes it over.
    unsafe { libc::fdopen(file.into_raw_fd(), c"w+b".as_ptr()) }
}

#[unsafe(no_mangle)]
extern "C" fn tmpfile64() -> *mut libc::FILE {
    tmpfile()
}

#[cfg(test)]
mod tests {

    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn small_allocations_share_a_grant_and_large_ones_are_given_back() {
        let (mut account, mut given_back) = (Account::default(), 0);
        assert!(account.reserve(400, |bytes| bytes == MIB));
        account.release(400, || given_back += 1);
        assert!(account.reserve(MIB, |_| unreachable!()));
        assert!(!account.reserve(u64::MAX, |_| false));
        assert!(account.reserve(8 * MIB, |bytes| bytes == 8 * MIB));
        account.release(MIB, || given_back += 1);
        assert_eq!((account.granted, given_back), (9 * MIB, 0), "the latest grant is still needed");
        account.release(8 * MIB, || given_back += 1);
        assert_eq!((account.used, account.granted, given_back), (0, MIB, 1));
    }
}
