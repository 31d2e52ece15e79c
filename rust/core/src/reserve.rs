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

/// Never written to, so it takes no physical memory.
const LAYOUT: Layout = Layout::new::<[u8; 64 << 20]>();
/// Another thread may be freeing the reserve, or briefly holding all that is left.
const RETRIES: usize = 20;

static HELD: AtomicPtr<u8> = AtomicPtr::new(null_mut());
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
        if HELD.load(SeqCst).is_null() {
            // SAFETY: the layout is not empty.
            let block = unsafe { System.alloc(LAYOUT) };
            if block.is_null() {
                return Err(exhausted());
            }
            SPENT.store(false, SeqCst);
            release(HELD.swap(block, SeqCst));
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

fn release(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: `fill` allocated it with this layout, and a swap made the caller its only owner.
        unsafe { System.dealloc(block, LAYOUT) }
    }
}

#[inline(always)]
fn or_from_reserve(bytes: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() && bytes <= LAYOUT.size() { spend(&allocate) } else { block }
}

#[cold]
fn spend(allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    for _ in 0..RETRIES {
        SPENT.store(true, SeqCst);
        release(HELD.swap(null_mut(), SeqCst));
        let block = allocate();
        if !block.is_null() {
            return block;
        }
        std::thread::sleep(Duration::from_millis(1));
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
