//! The functions of the confounders on which variables are regressed.
//!
//! They come in nested models, each of which adds to the one before:
//!
//! | model | adds |
//! |--:|---|
//! | 0 | a constant, the [`Scores`] of each column of numbers, and an indicator of each category |
//! | 1 | squares, and products of two columns |
//! | 2 | the columns that were warped as they are, and their products |
//! | 3 | splines of each column, or an indicator of each of its few values |
//! | 4 | products of Hermite polynomials, by rising degree, as far as the rows allow |
//! | 5 | finer splines and further products, where the rows left models 3 and 4 short of them; indicators for numbers that repeat |
//!
//! Terms of one kind are added for all columns or for none, so the order of the columns does not matter.
//!
//! A variable may need a [`Detail`] of its own, which joins model 2.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use faer::MatMut;
use rustfft::FftPlanner;

use super::band::Band;
use super::calendar::{Calendar, Days};
use super::scores::{MAX_LEVELS, Scores, sorted};
use super::spectrum::{Grid, phase};
use super::splines::Splines;
use crate::error::{Error, Remedy, Result};
use crate::exec::checkpoint;
use crate::kernel::ColumnType;
use crate::labels::Labels;
use crate::matrix::Matrix;
use crate::simd::vectorize;

pub(super) const MODELS: usize = 6;
/// Features are regressed on this model, unless their variable shows a need for the spare one after it.
pub(super) const USUAL_MODEL: usize = 4;
/// With fewer rows, the null distribution is too far from its limit.
const MIN_ROWS: usize = 20;
/// The most terms in model 0. The time grows with their square.
const MAX_LINEAR_TERMS: usize = 2000;
/// The most terms beyond model 0, and the most inner knots of one column.
const MAX_FURTHER_TERMS: f64 = 500.0;
const MAX_KNOTS: f64 = 64.0;
const MAX_DEGREE: usize = 10;
/// Polynomials take scores up to this size, or one far row would be all that they fit.
const MAX_SCORE: f64 = 5.0;
/// A value with this share of the rows may mean something of its own, as zero often does.
const ATOM_SHARE: f64 = 0.1;
/// This many harmonics of a season also come times the column. They may then grow, and their frequency
/// may be a little off.
const DRIFTING: usize = 4;

/// Functions of one column. Each gives one or more factors, of which terms are products.
#[derive(Clone)]
enum Family {
    /// The values themselves.
    Plain,
    /// Hermite polynomials from degree 1 up to this one.
    Hermite(usize),
    Indicators(Vec<f64>),
    Splines(Arc<Splines>),
    /// The cosine and the sine of each multiple of a frequency, up to this one.
    Waves(f64, usize),
}

/// A confounder of many values, along which a variable may have more detail than the models follow.
#[derive(Clone)]
pub(super) struct Axis {
    pub scores: Arc<Vec<f64>>,
    /// The values in standard units, before any warp.
    pub positions: Arc<Vec<f64>>,
    pub grid: Grid,
    pub calendar: Option<Arc<Calendar>>,
    /// The factor that is its capped scores.
    linear: usize,
}

/// Waves along an axis, at the first multiples of a frequency.
pub(super) struct Season {
    pub axis: usize,
    pub frequency: f64,
    pub harmonics: usize,
}

/// The further terms that one variable needs.
#[derive(Default)]
pub(super) struct Detail {
    pub seasons: Vec<Season>,
    /// Axes, each with days of its calendar.
    pub days: Vec<(usize, Days)>,
    /// Axes, each with the pieces of its finer splines. Those of the first form the band.
    splines: Vec<(usize, usize)>,
}

impl Season {
    /// The most harmonics that take no more than `room` terms.
    pub fn most_harmonics(room: usize) -> usize {
        (room / 4).max((room / 2).saturating_sub(DRIFTING))
    }

    fn terms(&self) -> usize {
        2 * (self.harmonics + self.harmonics.min(DRIFTING))
    }
}

impl Detail {
    pub fn banded(&self) -> Option<(usize, usize)> {
        self.splines.first().copied()
    }

    pub fn pieces(&self, axis: usize) -> usize {
        self.splines.iter().find(|each| each.0 == axis).map_or(0, |each| each.1)
    }

    pub fn set_pieces(&mut self, axis: usize, pieces: usize) {
        match self.splines.iter_mut().find(|each| each.0 == axis) {
            Some(known) => known.1 = pieces,
            None => self.splines.push((axis, pieces)),
        }
    }

    /// The number of its terms outside the band.
    pub fn dense_terms(&self) -> usize {
        let splines = self.splines.iter().skip(1).map(|each| each.1);
        let days = self.days.iter().map(|each| each.1.classes.len());
        self.seasons.iter().map(Season::terms).chain(splines).chain(days).sum()
    }
}

/// The factors whose product is one term.
type Term = Vec<usize>;
/// The factors of one column that may enter products, each with its degree.
type Graded = Vec<(usize, usize)>;

/// One column that is not constant.
enum Confounder {
    /// With whether they are times, and their dates.
    Numbers(Scores, bool, Option<Calendar>),
    /// The code of each row, and the number of categories.
    Categories(Vec<f64>, usize),
}

#[derive(Clone, Default)]
pub(super) struct Terms {
    /// Scores, standardised values or codes.
    columns: Vec<Arc<Vec<f64>>>,
    pub axes: Vec<Axis>,
    /// Each with its first factor and its column.
    families: Vec<(usize, Arc<Vec<f64>>, Family)>,
    factors: usize,
    terms: Vec<Term>,
    /// The number of terms in each model.
    pub ends: [usize; MODELS],
    /// The number of confounders that are not constant.
    pub width: usize,
}

impl Terms {
    /// The terms for the finite columns `z`; `None` if all are constant.
    pub fn new(z: Matrix<'_>, types: &[ColumnType]) -> Result<Option<Self>> {
        let confounders = read_confounders(z, types)?;
        if confounders.is_empty() {
            return Ok(None);
        }
        let (n, linear) = (z.rows, 1 + confounders.iter().map(Confounder::terms).sum::<usize>());
        let wanted = (11.0 * (n as f64).powf(0.4)).min(MAX_FURTHER_TERMS) as usize;
        let further = wanted.min((n - linear) / 5);
        // One term for each column matters more than others, and may take half of the rows.
        let (budget, generous) = (linear + further, linear + (n - linear) / 2);
        let curved = confounders.iter().filter(|each| each.is_curved()).count().max(1);
        let within =
            |terms: usize, beside| Some((terms / curved).checked_sub(beside)?.min(knots_for(n)));
        let usual = within(further / 2, 3);
        let spare_room = (generous - budget).min(MAX_FURTHER_TERMS as usize);
        let spare = within(spare_room, 1);
        // Rough columns share what the others leave of that room.
        let rough = confounders.iter().filter(|each| each.rough_terms(n).is_some()).count();
        let left = spare_room - (curved - rough) * spare.map_or(0, |knots| knots + 1);
        let knots = |column: &Confounder| {
            let fine = column.rough_terms(n).filter(|&least| least * rough <= left);
            let spare = spare.max(fine.map(|_| left / rough - 1));
            [usual, spare.filter(|&spare| usual.is_none_or(|usual| 2 * spare > 3 * usual))]
        };

        let mut this = Self { terms: vec![vec![]], width: confounders.len(), ..Self::default() };
        let (mut parts, mut planner) = (Parts::default(), FftPlanner::new());
        for confounder in confounders {
            let knots = knots(&confounder);
            this.add_confounder(confounder, knots, &mut parts, &mut planner)?;
        }
        let Parts { graded, unwarped, additive: [additive, mut spare] } = parts;
        this.ends[0] = linear;

        let of_degree_two =
            graded.iter().filter(|factors| factors.len() > 1 && factors[0].1 < factors[1].1);
        let squares: Vec<Term> = of_degree_two.map(|factors| vec![factors[1].0]).collect();
        let warped = unwarped.iter().filter(|(_, is_warped)| *is_warped);
        let mut raw: Vec<Term> = warped.map(|&(factor, _)| vec![factor]).collect();
        let singles = squares.len() + raw.len();
        if linear + singles <= generous.min(2 * MAX_LINEAR_TERMS) {
            this.terms.extend(squares);
        } else {
            raw.clear();
        }
        let mut room = budget.saturating_sub(linear + singles + additive.len());
        if unwarped.len().pow(2) <= further / 4 {
            let products = raw_products(&unwarped);
            if products.len() <= room {
                room -= products.len();
                raw.extend(products);
            }
        }
        let (mut higher, mut taken) = (Vec::new(), Vec::new());
        add_products(&graded, room, &mut taken, |degree, terms| match degree {
            2 => this.terms.extend(terms),
            _ => higher.extend(terms),
        });
        let usual = this.terms.len() + raw.len() + additive.len() + higher.len();
        // Indicators may be more than the splines that were planned for.
        if usual + spare.len() > n - (n - linear) / 3 {
            spare.clear();
        }
        if wanted > further {
            let room = generous.min(linear + wanted).saturating_sub(usual + spare.len());
            add_products(&graded, room, &mut taken, |_, terms| spare.extend(terms));
        }
        for (model, terms) in [vec![], raw, additive, higher, spare].into_iter().enumerate() {
            this.terms.extend(terms);
            this.ends[model + 1] = this.terms.len();
        }
        Ok(Some(this))
    }

    /// Adds its terms of model 0, and notes its other factors in `parts`.
    fn add_confounder(
        &mut self,
        confounder: Confounder,
        knots: [Option<usize>; 2],
        parts: &mut Parts,
        planner: &mut FftPlanner<f32>,
    ) -> Result<()> {
        let single = |factor| vec![factor];
        let (mut scores, is_time, calendar) = match confounder {
            Confounder::Numbers(scores, is_time, calendar) => {
                (scores, is_time, calendar.map(Arc::new))
            }
            Confounder::Categories(codes, count) => {
                self.columns.push(codes.into());
                let codes = (1..count).map(|code| code as f64).collect();
                let indicators = self.add_family(Family::Indicators(codes));
                self.terms.extend(indicators.clone().map(single));
                // The products of many categories come late, or they would crowd out all others.
                let degree = (count.next_power_of_two().ilog2() as usize).max(3) - 2;
                parts.graded.push(indicators.map(|factor| (factor, degree)).collect());
                return Ok(());
            }
        };
        let (is_discrete, levels) = (scores.is_discrete(), scores.distinct.len());
        let grid = (!is_discrete).then(|| Grid::new(&scores, is_time, planner));
        let values = Arc::new(take(&mut scores.values));
        self.columns.push(Arc::clone(&values));
        let mut plain = self.add_family(Family::Plain).start;
        self.terms.push(single(plain));
        let polynomials = self.add_family(Family::Hermite(levels.min(MAX_DEGREE) - 1));
        let linear = polynomials.start;
        parts.graded.push(polynomials.zip(1..).collect());
        for (terms, knots) in parts.additive.iter_mut().zip(knots) {
            let Some(knots) = knots else { continue };
            // The constant, the scores and their square stand for the first three of either family.
            if levels <= (knots + 4).max(MAX_LEVELS.min(2 * knots + 4)) {
                let values = scores.distinct.iter().copied().skip(3).collect();
                terms.extend(self.add_family(Family::Indicators(values)).map(single));
                break;
            }
            let splines = Family::Splines(Splines::new(&values, &scores.distinct, knots)?.into());
            terms.extend(self.add_family(splines).skip(3).map(single));
            if !is_discrete && scores.mode.1 >= ATOM_SHARE {
                terms.extend(self.add_family(Family::Indicators(vec![scores.mode.0])).map(single));
            }
        }
        let is_warped = scores.warp.is_some();
        if let Some(warp) = scores.warp {
            self.columns.push(warp.standardised.into());
            plain = self.add_family(Family::Plain).start;
        }
        parts.unwarped.extend((!is_discrete).then_some((plain, is_warped)));
        let positions = Arc::clone(&self.columns[self.columns.len() - 1]);
        self.axes.extend(grid.map(|grid| Axis {
            scores: values,
            positions,
            grid,
            calendar,
            linear,
        }));
        Ok(())
    }

    /// These terms up to `model` with those of `detail`, and the band of that.
    pub fn with(&self, detail: &Detail, model: usize) -> Result<(Self, Option<Band>)> {
        let (mut this, mut added, mut band) = (self.clone(), Vec::new(), None);
        for &(axis, pieces) in &detail.splines {
            let scores = &self.axes[axis].scores;
            let mut distinct = sorted(scores.to_vec())?;
            distinct.dedup();
            let splines = Splines::even(scores, &distinct, pieces)?;
            if band.is_none() {
                band = Some(Band::new(splines)?);
            } else {
                let factors = this.add_family_of(scores, Family::Splines(splines.into()));
                added.extend(factors.skip(3).map(|factor| vec![factor]));
            }
        }
        for &Season { axis, frequency, harmonics } in &detail.seasons {
            let Axis { positions, linear, .. } = &self.axes[axis];
            let waves = this.add_family_of(positions, Family::Waves(frequency, harmonics));
            added.extend(waves.clone().map(|wave| vec![wave]));
            added.extend(waves.take(2 * DRIFTING).map(|wave| vec![wave, *linear]));
        }
        for (axis, days) in &detail.days {
            let column = self.axes[*axis].calendar.as_ref().expect("it has days").classes(days);
            let indicators =
                this.add_family_of(&column.into(), Family::Indicators(days.classes.clone()));
            added.extend(indicators.map(|factor| vec![factor]));
        }
        this.ends[2..].iter_mut().for_each(|end| *end += added.len());
        this.terms.splice(self.ends[1]..self.ends[1], added);
        this.keep(&Vec::from_iter(0..this.ends[model]));
        Ok((this, band))
    }

    /// Adds a family of the last column, and returns its factors.
    fn add_family(&mut self, family: Family) -> Range<usize> {
        self.add_family_of(&Arc::clone(&self.columns[self.columns.len() - 1]), family)
    }

    fn add_family_of(&mut self, column: &Arc<Vec<f64>>, family: Family) -> Range<usize> {
        let first = self.factors;
        self.factors += family.count();
        self.families.push((first, Arc::clone(column), family));
        first..self.factors
    }

    /// Whether cuts of one confounder separate the values of `x`, as they do for age bands.
    pub fn separate(&self, x: &Scores) -> bool {
        let repeats = 2 * x.distinct.len() <= x.values.len();
        repeats
            && self.columns.iter().any(|column| {
                let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; x.distinct.len()];
                for (&value, &z) in x.values.iter().zip(column.iter()) {
                    let [low, high] =
                        &mut ranges[x.distinct.partition_point(|&level| level < value)];
                    (*low, *high) = (low.min(z), high.max(z));
                }
                ranges.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
                ranges.windows(2).all(|pair| pair[0][1] < pair[1][0])
            })
    }

    pub fn count(&self) -> usize {
        self.terms.len()
    }

    pub fn bytes(&self) -> usize {
        let columns = self.columns.iter().map(|column| size_of_val(&column[..]));
        let splines = self.families.iter().map(|(_, _, family)| match family {
            Family::Splines(splines) => splines.bytes(),
            _ => 0,
        });
        let axes = self.axes.iter().map(|Axis { grid, calendar, .. }| {
            grid.bytes() + calendar.as_deref().map_or(0, Calendar::bytes)
        });
        columns.chain(splines).chain(axes).sum()
    }

    /// Drops all terms but these, which ascend.
    pub fn keep(&mut self, kept: &[usize]) {
        self.terms = kept.iter().map(|&term| self.terms[term].clone()).collect();
        self.ends = self.ends.map(|end| kept.partition_point(|&term| term < end));
        let mut used = self.terms.concat();
        used.sort_unstable();
        self.families.retain(|(first, _, family)| {
            let next = used.get(used.partition_point(|factor| factor < first));
            next.is_some_and(|&factor| factor < first + family.count())
        });
    }

    /// If this term is a spline, its family and its place there.
    pub fn spline(&self, term: usize) -> Option<(&Arc<Splines>, usize)> {
        let [factor] = self.terms[term][..] else { return None };
        match &self.families[self.families.partition_point(|each| each.0 <= factor) - 1] {
            (first, _, Family::Splines(splines)) => Some((splines, factor - first)),
            _ => None,
        }
    }

    /// Writes each term on `rows` to a column of `out`. `factors` is scratch space.
    pub fn write(&self, rows: Range<usize>, factors: &mut Vec<f64>, out: &mut [f64]) {
        let height = rows.len();
        factors.resize(self.factors * height, 0.0);
        for (first, column, family) in &self.families {
            family.write(
                column,
                rows.clone(),
                &mut factors[first * height..][..family.count() * height],
            );
        }
        let factor = |index: usize| &factors[index * height..][..height];
        vectorize!(_ => for (term, out) in self.terms.iter().zip(out.chunks_exact_mut(height)) {
            match term[..] {
                [] => out.fill(1.0),
                [only] => out.copy_from_slice(factor(only)),
                [a, b, ..] => out.iter_mut().zip(factor(a)).zip(factor(b)).for_each(|((out, a), b)| *out = a * b),
            }
            for &next in term.iter().skip(2) {
                out.iter_mut().zip(factor(next)).for_each(|(out, value)| *out *= value);
            }
        });
    }
}

/// The factors of all columns that may enter later models.
#[derive(Default)]
struct Parts {
    graded: Vec<Graded>,
    /// Each continuous column before any warp, and whether it has one.
    unwarped: Vec<(usize, bool)>,
    /// The terms of the models 3 and 5.
    additive: [Vec<Term>; 2],
}

impl Family {
    fn count(&self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Hermite(degree) => *degree,
            Self::Indicators(values) => values.len(),
            Self::Splines(splines) => splines.count(),
            Self::Waves(_, harmonics) => 2 * harmonics,
        }
    }

    fn write(&self, column: &[f64], rows: Range<usize>, out: &mut [f64]) {
        let (points, height) = (&column[rows.clone()], rows.len());
        match self {
            Self::Plain => out.copy_from_slice(points),
            Self::Hermite(degree) => vectorize!(_ => {
                let (first, rest) = out.split_at_mut(height);
                first.iter_mut().zip(points).for_each(|(out, t)| *out = t.clamp(-MAX_SCORE, MAX_SCORE));
                let (ones, t) = (vec![1.0; height], &*first);
                let (mut before, mut last) = (&ones[..], t);
                for (k, next) in (1..*degree).zip(rest.chunks_exact_mut(height)) {
                    for (((next, t), last), before) in next.iter_mut().zip(t).zip(last).zip(before) {
                        *next = t * last - k as f64 * before;
                    }
                    (before, last) = (last, next);
                }
            }),
            Self::Indicators(values) => {
                vectorize!(_ => for (value, out) in values.iter().zip(out.chunks_exact_mut(height)) {
                    out.iter_mut().zip(points).for_each(|(out, point)| *out = f64::from(point == value));
                })
            }
            Self::Splines(splines) => {
                out.fill(0.0);
                splines
                    .write(rows, MatMut::from_column_major_slice_mut(out, height, splines.count()));
            }
            Self::Waves(frequency, _) => {
                for (row, &point) in points.iter().enumerate() {
                    (out[height + row], out[row]) = phase(*frequency, point).sin_cos();
                }
                let (first, rest) = out.split_at_mut(2 * height);
                let (cos, sin) = first.split_at(height);
                let mut last = (cos, sin);
                for next in rest.chunks_exact_mut(2 * height) {
                    let next = next.split_at_mut(height);
                    for row in 0..height {
                        next.0[row] = last.0[row] * cos[row] - last.1[row] * sin[row];
                        next.1[row] = last.1[row] * cos[row] + last.0[row] * sin[row];
                    }
                    last = (next.0, next.1);
                }
            }
        }
    }
}

impl Confounder {
    /// Whether it has functions beyond its quadratics.
    fn is_curved(&self) -> bool {
        matches!(self, Self::Numbers(scores, ..) if scores.distinct.len() > 3)
    }

    /// Numbers that repeat often may be the codes of sites, which need this many spare indicators.
    fn rough_terms(&self, n: usize) -> Option<usize> {
        let Self::Numbers(scores, ..) = self else { return None };
        let levels = scores.distinct.len();
        (!scores.is_discrete() && 5 * levels <= n).then(|| levels - 3)
    }

    /// The number of its terms in model 0.
    fn terms(&self) -> usize {
        match self {
            Self::Numbers(scores, ..) => usize::from(scores.distinct.len() > 1),
            Self::Categories(_, count) => count - 1,
        }
    }
}

/// The columns that vary. Fails as soon as they are too many for the rows.
fn read_confounders(z: Matrix<'_>, types: &[ColumnType]) -> Result<Vec<Confounder>> {
    let (n, name, mut linear, mut confounders) = (z.rows, z.name, 1, Vec::new());
    for col in 0..z.cols {
        checkpoint()?;
        let confounder = if types.get(col) == Some(&ColumnType::Category) {
            let labels = Labels::from_rows(&[z.block(0..n, col..col + 1)])?;
            let codes = labels.codes().iter().map(|&code| code as f64).collect();
            Confounder::Categories(codes, labels.counts().len())
        } else {
            let is_time = types.get(col) == Some(&ColumnType::Measurement);
            let values = || (0..n).map(|row| z.get(row, col));
            let calendar = if is_time { Calendar::new(values())? } else { None };
            Confounder::Numbers(Scores::new(values())?, is_time, calendar)
        };
        if confounder.terms() == 0 {
            continue;
        }
        linear += confounder.terms();
        let too_few = |problem, limit, advice| {
            Err(Error::TooFewRows { problem, rows: n as f64, limit, remedy: Remedy::Other(advice) })
        };
        if n < MIN_ROWS {
            let problem = format!("a conditional test needs at least {MIN_ROWS} rows, not {n}");
            return too_few(problem, MIN_ROWS, "give more");
        }
        if 2 * linear > n {
            let problem = format!(
                "{name} has too many columns or categories for {n} rows by its column {col}, since \
                 each needs two"
            );
            return too_few(problem, 2 * linear, "drop identifiers, and merge or drop the others");
        }
        if linear > MAX_LINEAR_TERMS {
            return Err(Error::InvalidInput(format!(
                "{name} has over {MAX_LINEAR_TERMS} columns and categories; reduce them, or if all \
                 are categories, shuffle within them as groups"
            )));
        }
        confounders.push(confounder);
    }
    Ok(confounders)
}

/// The inner knots of a column that has the rows to itself.
fn knots_for(n: usize) -> usize {
    (3.0 * (n as f64).powf(0.27)).min(MAX_KNOTS) as usize
}

/// The products of two unwarped columns that the products of their scores do not already give.
fn raw_products(unwarped: &[(usize, bool)]) -> Vec<Term> {
    let pairs = (0..unwarped.len()).flat_map(|j| (0..j).map(move |i| [unwarped[i], unwarped[j]]));
    pairs.filter(|[a, b]| a.1 || b.1).map(|[a, b]| vec![a.0, b.0]).collect()
}

/// Passes sets of products to `add` with their degree, simplest first, as long as they fit in `room`.
/// `taken` has the degree and the number of factors of each set that was added, now or before.
fn add_products(
    columns: &[Graded],
    mut room: usize,
    taken: &mut Vec<[usize; 2]>,
    mut add: impl FnMut(usize, Vec<Term>),
) {
    let mut max_order = columns.len();
    for degree in 2..=MAX_DEGREE {
        for order in 2..=degree.min(max_order) {
            if taken.contains(&[degree, order]) {
                continue;
            }
            let Some(terms) = products(columns, degree, order, room) else {
                max_order = order - 1;
                break;
            };
            room -= terms.len();
            taken.push([degree, order]);
            add(degree, terms);
        }
    }
}

/// All products of this total `degree` over `order` different columns; `None` if there are over `most`.
fn products(columns: &[Graded], degree: usize, order: usize, most: usize) -> Option<Vec<Term>> {
    if order == 0 {
        return Some(if degree == 0 { vec![vec![]] } else { vec![] });
    }
    let mut found = Vec::new();
    for (place, factors) in columns.iter().enumerate() {
        for alike in
            factors.chunk_by(|a, b| a.1 == b.1).filter(|alike| alike[0].1 + order <= degree + 1)
        {
            for rest in products(&columns[place + 1..], degree - alike[0].1, order - 1, most)? {
                found.extend(alike.iter().map(|&(factor, _)| [&[factor], &rest[..]].concat()));
                if found.len() > most {
                    return None;
                }
            }
        }
    }
    Some(found)
}
