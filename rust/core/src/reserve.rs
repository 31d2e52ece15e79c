//! Address space held back, so that running out of memory is an error and not an abort.
//!
//! Buffers that grow with the input are checked before they are allocated. The scratch space of
//! tasks is too varied for that, so a failure there is paid from the reserve, and the work stops at
//! its next checkpoint.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::time::Duration;

use crate::error::{Error, Result};

/// Pieces are given up one at a time: glibc would take 64 MiB at once for the heap of one thread.
const PIECES: usize = 4;
/// Never written to, so it takes no physical memory.
const PIECE_BYTES: usize = 16 << 20;
/// Another thread may be freeing the reserve, or briefly holding all that is left.
const RETRIES: usize = 20;

/// The first is the first to go and the last to come back.
static HELD: [AtomicPtr<u8>; PIECES] = [const { AtomicPtr::new(null_mut()) }; PIECES];
static SPENT: AtomicBool = AtomicBool::new(false);

/// The system allocator, with 64 MiB to fall back on. For hosts that must outlive a memory limit.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: kernalign::Reserve = kernalign::Reserve;
///
/// kernalign::Reserve::fill()?; // Before each call.
/// # Ok::<(), kernalign::Error>(())
/// ```
pub struct Reserve;

impl Reserve {
    /// Sets the reserve aside, unless it already is. Once it is spent, work fails until this succeeds.
    pub fn fill() -> Result<()> {
        if HELD[0].load(SeqCst).is_null() || SPENT.load(SeqCst) {
            for held in HELD.iter().rev().filter(|held| held.load(SeqCst).is_null()) {
                let Some(piece) = pages::take() else {
                    // The host needs room in which to handle the error.
                    HELD.iter().for_each(|held| _ = release(held, null_mut()));
                    return Err(exhausted());
                };
                release(held, piece);
            }
            SPENT.store(false, SeqCst);
        }
        Ok(())
    }
}

pub(crate) fn ensure_unspent() -> Result<()> {
    if SPENT.load(SeqCst) { Err(exhausted()) } else { Ok(()) }
}

fn exhausted() -> Error {
    Error::OutOfMemory("the process is at its memory limit; raise that, or use less data".into())
}

/// Puts `piece`, or null, in the place of what is held. Returns whether that freed anything.
fn release(held: &AtomicPtr<u8>, piece: *mut u8) -> bool {
    let former = held.swap(piece, SeqCst);
    if !former.is_null() {
        // SAFETY: it came from `take`, and the swap made this thread its only owner.
        unsafe { pages::give_back(former) }
    }
    !former.is_null()
}

/// Mappings of their own. A block from `malloc` may lie in one thread's heap, where freeing it
/// gives the other threads nothing.
#[cfg(target_os = "linux")]
mod pages {
    use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};

    use super::{PIECE_BYTES, null_mut};

    pub fn take() -> Option<*mut u8> {
        let (access, kind) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
        // SAFETY: a new mapping, at an address of the kernel's choice, affects no other memory.
        let piece = unsafe { libc::mmap(null_mut(), PIECE_BYTES, access, kind, -1, 0) };
        (piece != MAP_FAILED).then_some(piece.cast())
    }

    /// # Safety
    /// The piece must come from [`take`], and be given back only once.
    pub unsafe fn give_back(piece: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(piece.cast(), PIECE_BYTES) };
    }
}

#[cfg(not(target_os = "linux"))]
mod pages {
    use super::{GlobalAlloc, Layout, PIECE_BYTES, System};

    const LAYOUT: Layout = Layout::new::<[u8; PIECE_BYTES]>();

    pub fn take() -> Option<*mut u8> {
        // SAFETY: the layout is not empty.
        Some(unsafe { System.alloc(LAYOUT) }).filter(|piece| !piece.is_null())
    }

    /// # Safety
    /// The piece must come from [`take`], and be given back only once.
    pub unsafe fn give_back(piece: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(piece, LAYOUT) }
    }
}

#[inline(always)]
fn or_from_reserve(bytes: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() && bytes <= PIECES * PIECE_BYTES { spend(&allocate) } else { block }
}

#[cold]
fn spend(allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    for _ in 0..RETRIES {
        SPENT.store(true, SeqCst);
        let freed = HELD.iter().any(|held| release(held, null_mut()));
        let block = allocate();
        if !block.is_null() {
            return block;
        }
        if !freed {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    null_mut()
}

// SAFETY: every request goes to `System` as it is, and is repeated only after a failure, which
// changes nothing.
unsafe impl GlobalAlloc for Reserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is that of `System`.
        or_from_reserve(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: likewise.
        or_from_reserve(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: likewise.
        or_from_reserve(size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe { System.dealloc(block, layout) }
    }
}
