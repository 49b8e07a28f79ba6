//! The road map, and where each intersection's variables lie in a replica's row.

use std::{ops::Range, sync::Arc};

/// North, east, south and west. Phase 0 serves the even headings and phase 1 the odd ones.
pub(super) const HEADINGS: usize = 4;

/// An intersection's columns. From `QUEUE` on, each variable has a column per heading.
pub(super) mod column {
    pub const PHASE: usize = 0;
    /// Steps since the phase changed.
    pub const PHASE_AGE: usize = 1;
    /// Vehicles at the stop line.
    pub const QUEUE: usize = 2;
    /// Vehicles on the road that leaves the intersection.
    pub const AHEAD: usize = 6;
    /// Vehicles that wait to get onto a full entry road.
    pub const OUTSIDE: usize = 10;
    /// One more than the exit for which the first vehicle waits, or zero.
    pub const BLOCKED_EXIT: usize = 14;
    /// Vehicles that left in this step.
    pub const OUTFLOW: usize = 18;
    /// Vehicles on the approach, apart from those that entered it in this step.
    pub const LOAD: usize = 22;
    /// At the intersection before: 1 if this heading has green and −1 if not. Zero at the grid's edge.
    pub const UPSTREAM_PHASE: usize = 26;
    /// The queue there on this heading, and the two from which vehicles may turn onto it.
    pub const UPSTREAM_QUEUE: usize = 30;
    pub const UPSTREAM_CROSS_QUEUE: usize = 34;
    /// Vehicles that reach the stop line in one step, then in two steps, and so on.
    pub const MOVING: usize = 38;
}

/// Intersections are numbered row by row from the north-west.
#[derive(Clone)]
pub(super) struct Grid {
    width: usize,
    stride: usize,
    /// The next intersection on each heading.
    next: Arc<[[Option<usize>; HEADINGS]]>,
}

impl Grid {
    pub(super) fn new(rows: usize, width: usize, travel_steps: usize) -> Self {
        let next = |signal: usize| {
            let (row, column) = (signal / width, signal % width);
            [
                (row > 0).then(|| signal - width),
                (column + 1 < width).then(|| signal + 1),
                (row + 1 < rows).then(|| signal + width),
                (column > 0).then(|| signal - 1),
            ]
        };
        let stride = column::MOVING + HEADINGS * travel_steps;
        Self { width, stride, next: (0..rows * width).map(next).collect() }
    }

    pub(super) fn signals(&self) -> usize {
        self.next.len()
    }

    /// The row and column of an intersection on the map.
    pub(super) fn cell(&self, signal: usize) -> (usize, usize) {
        (signal / self.width, signal % self.width)
    }

    /// Its columns in a replica's row.
    pub(super) fn columns(&self, signal: usize) -> Range<usize> {
        signal * self.stride..(signal + 1) * self.stride
    }

    pub(super) fn downstream(&self, signal: usize, heading: usize) -> Option<usize> {
        self.next[signal][heading]
    }

    pub(super) fn upstream(&self, signal: usize, heading: usize) -> Option<usize> {
        self.next[signal][(heading + 2) % HEADINGS]
    }

    pub(super) fn neighbours(&self, signal: usize) -> impl Iterator<Item = usize> {
        self.next[signal].into_iter().flatten()
    }
}
