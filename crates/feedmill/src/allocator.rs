//! Where the program's memory comes from.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// The largest block that mimalloc serves.
const SMALL_BYTES: usize = 2048;

/// Takes small blocks from mimalloc, and large ones from the system.
///
/// Small blocks are many, and glibc's locks and lists cost a poll an eighth of its time. But mimalloc keeps the large
/// blocks of each thread for a while, which nearly doubled the peak memory of a scan window.
struct BySize;

#[cfg_attr(not(test), global_allocator)]
#[cfg_attr(test, expect(dead_code, reason = "the tests count allocations with an allocator of their own"))]
static ALLOCATOR: BySize = BySize;

fn is_small(bytes: usize) -> bool {
    bytes <= SMALL_BYTES
}

#[expect(unsafe_code, reason = "an allocator has no safe interface")]
// SAFETY: Each call is passed on with the arguments that its caller vouches for. A block is freed or resized with the
// layout that it was made with, so it always goes back to the allocator that it came from.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { if is_small(layout.size()) { MiMalloc.alloc(layout) } else { System.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe {
            if is_small(layout.size()) { MiMalloc.alloc_zeroed(layout) } else { System.alloc_zeroed(layout) }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe {
            if is_small(layout.size()) {
                MiMalloc.dealloc(block, layout)
            } else {
                System.dealloc(block, layout)
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            match (is_small(layout.size()), is_small(size)) {
                (true, true) => MiMalloc.realloc(block, layout, size),
                (false, false) => System.realloc(block, layout, size),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

/// Gives glibc one arena for each of the scan's `threads`, unless the environment sets a number.
///
/// By default each thread gets an arena of its own, which stays as large as the largest scan that ran there. Scans move
/// between many more threads than there are cores, so that cost a scan window a third of its memory and saved no time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn limit_arenas(threads: usize) {
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        let arenas = i32::try_from(threads.max(2)).unwrap_or(i32::MAX);
        #[expect(unsafe_code, reason = "glibc has no safe interface for this")]
        // SAFETY: `mallopt` takes two integers and touches no memory of ours. It is called before any other thread starts.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, arenas);
        }
    }
}

/// Other allocators have no such setting.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn limit_arenas(_threads: usize) {}
