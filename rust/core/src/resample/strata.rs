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

/// Draws the partners of some chosen rows.
pub(crate) struct PartialDraws {
    pub(super) source: Source,
    pub(super) chosen: Vec<usize>,
}

pub(super) enum Source {
    /// The partners are drawn alone, in time that follows their number.
    Alone(Strata),
    /// They are those of the whole orders, which are inverted if the chosen rows are of y.
    WholeOrders { inverse: bool },
}

/// One thread's scratch space for those.
#[derive(Default)]
pub(super) struct Partners {
    rows: Vec<usize>,
    /// A bit for each row, set only during a draw.
    taken: Vec<u64>,
}

impl PartialDraws {
    /// For rows of x or, if `inverse`, of y. Their partners are drawn alone if there are `strata` for that.
    pub fn new(strata: Option<Strata>, chosen: &[usize], inverse: bool) -> Self {
        let source = strata.map_or(Source::WholeOrders { inverse }, Source::Alone);
        Self { source, chosen: chosen.to_vec() }
    }

    /// The cycles of one draw among `n` rows.
    pub fn cycles(&self, n: usize) -> f64 {
        10.0 * if matches!(self.source, Source::Alone(_)) { self.len() } else { n } as f64
    }

    pub fn len(&self) -> usize {
        self.chosen.len()
    }

    /// The partner of each chosen row; without a `stream`, the row itself.
    pub(super) fn draw<'p>(
        &'p self,
        strata: &Strata,
        stream: Option<&mut Stream>,
        Partners { rows, taken }: &'p mut Partners,
    ) -> &'p [usize] {
        let Some(stream) = stream else { return &self.chosen };
        let n = match strata {
            Strata::All(n) => *n,
            Strata::Groups(groups) => groups.labels.codes().len(),
        };
        taken.resize(n.div_ceil(64), 0);
        rows.clear();
        // A partner that is taken is drawn again, which is rare where few rows are chosen.
        while let Some(&row) = self.chosen.get(rows.len()) {
            let partner = match strata {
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
