//! Sets of rows that a scheme shuffles uniformly and independently, and draws for a few of their rows.

use std::sync::Arc;

use crate::labels::Labels;
use crate::random::{Stream, below};

#[derive(Clone)]
pub(crate) enum Strata {
    /// One set of this many rows.
    All(usize),
    Groups(Arc<Groups>),
}

pub(crate) struct Groups {
    pub labels: Labels,
    /// The rows of each group.
    pub members: Vec<Vec<usize>>,
}

/// Draws the partners of some chosen rows alone, in time that follows their number.
pub(crate) struct PartialDraws {
    strata: Strata,
    chosen: Vec<usize>,
}

/// One thread's scratch space for those.
#[derive(Default)]
pub(super) struct Partners {
    rows: Vec<usize>,
    /// A bit for each row, set only during a draw.
    taken: Vec<u64>,
}

impl PartialDraws {
    pub fn new(strata: Strata, chosen: &[usize]) -> Self {
        Self { strata, chosen: chosen.to_vec() }
    }

    pub fn len(&self) -> usize {
        self.chosen.len()
    }

    /// The partner of each chosen row; without a `stream`, the row itself.
    pub(super) fn draw<'p>(
        &'p self,
        stream: Option<&mut Stream>,
        Partners { rows, taken }: &'p mut Partners,
    ) -> &'p [usize] {
        let Some(stream) = stream else { return &self.chosen };
        let n = match &self.strata {
            Strata::All(n) => *n,
            Strata::Groups(groups) => groups.labels.codes().len(),
        };
        taken.resize(n.div_ceil(64), 0);
        rows.clear();
        // A partner that is taken is drawn again, which is rare where few rows are chosen.
        while let Some(&row) = self.chosen.get(rows.len()) {
            let partner = match &self.strata {
                Strata::All(_) => below(stream, n),
                Strata::Groups(groups) => {
                    let members = &groups.members[groups.labels.codes()[row]];
                    members[below(stream, members.len())]
                }
            };
            if taken[partner / 64] >> (partner % 64) & 1 == 0 {
                taken[partner / 64] |= 1 << (partner % 64);
                rows.push(partner);
            }
        }
        rows.iter().for_each(|partner| taken[partner / 64] = 0);
        rows
    }
}
