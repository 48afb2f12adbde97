//! Counts the heap that the object holds, apart from that of the test and its models.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static HELD: Cell<usize> = const { Cell::new(0) };
    static PEAK: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work`, and charges what it allocates to the object or not.
pub fn charged<T>(to_object: bool, work: impl FnOnce() -> T) -> T {
    let before = IS_INSIDE.replace(to_object);
    let value = work();
    IS_INSIDE.set(before);
    value
}

pub fn peak() -> usize {
    PEAK.get()
}

pub fn reset() {
    IS_INSIDE.set(false);
    PEAK.set(HELD.get());
}

/// Ends each block with a byte that says whether the object allocated it.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn with_mark(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size() + 1, layout.align()).ok()
}

// SAFETY: every block comes from `System` and returns to it under the same layout, one byte longer than its user's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = with_mark(layout).map_or(std::ptr::null_mut(), |marked| unsafe { System.alloc(marked) });
        if !block.is_null() {
            let is_inside = IS_INSIDE.get();
            unsafe { block.add(layout.size()).write(is_inside.into()) };
            if is_inside {
                HELD.set(HELD.get() + layout.size());
                PEAK.set(PEAK.get().max(HELD.get()));
            }
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if unsafe { block.add(layout.size()).read() } == 1 {
            HELD.set(HELD.get().saturating_sub(layout.size()));
        }
        if let Some(marked) = with_mark(layout) {
            unsafe { System.dealloc(block, marked) };
        }
    }
}
