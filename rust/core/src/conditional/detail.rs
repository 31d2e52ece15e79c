//! Looks along each confounder for what a regression left of a variable, and chooses terms for it.
//!
//! A sharp peak in the periodogram is a season, and gets waves. Days of the calendar that stand out get
//! indicators. A broad excess gets finer splines. The choice depends on one variable and z alone, so it
//! cannot favour a link to the other variable.

use std::f64::consts::LN_2;
use std::sync::Arc;

use super::band::Band;
use super::basis::Basis;
use super::blocks::write_columns;
use super::calendar::Days;
use super::residuals::Residuals;
use super::scores::sorted;
use super::spectrum::{peak_near, vertex};
use super::splines::Splines;
use super::terms::{Axis, Detail, Season};
use crate::error::Result;
use crate::exec::checkpoint;
use crate::simd::dot;

/// Pairs of leading features are searched until they hold this share of the variance, or are this many.
const SEARCHED_SHARE: f64 = 0.6;
const MAX_SEARCHED: usize = 8;
/// A peak must stand out from this many frequencies on each side, if they have this many times the
/// power of noise.
const SURROUNDINGS: usize = 48;
const RAISED: f64 = 2.0;
/// A peak may be up to this harmonic of its season, which has at least this frequency: two cycles.
const MAX_OVERTONE: usize = 6;
const MIN_FUNDAMENTAL: f64 = 5.0;
/// A harmonic gains its power less this price, but no more than the cap: a far peak is another season.
const HARMONIC_PRICE: f64 = 2.0;
const HARMONIC_CAP: f64 = 8.0;
/// In the estimate of a season's frequency, no harmonic weighs more than one of this power.
const MAX_SAY: f64 = 50.0;
/// A broad excess must be this many standard deviations above noise.
const CLEAR_EXCESS: f64 = 3.0;
/// Lower frequencies, and splines of fewer pieces, add nothing to the usual terms.
const COARSEST: usize = 8;
/// The most pieces of the finest splines. Each takes the memory of a row.
const MAX_PIECES: usize = 1 << 17;
/// The most terms that are not in the band. The time grows with their square.
const MAX_DENSE_TERMS: usize = 600;

/// The strongest peak so far.
struct Peak {
    axis: usize,
    feature: usize,
    frequency: usize,
    /// The periodogram that it is in, and the blur of its grid.
    powers: Vec<f32>,
    blur: f64,
}

impl Detail {
    /// Adds terms for the plainest pattern in the residuals `left` by `basis`; false if there is none.
    pub fn extend(&mut self, basis: &Basis, left: &Residuals) -> Result<bool> {
        let (axes, n, count) = (&basis.terms.axes, basis.n(), searched(&left.variances));
        // Special days are few and far out, so they show in the later features.
        let has_dates = axes.iter().any(|axis| axis.calendar.is_some());
        let all =
            leading(left, if has_dates { left.variances.len().min(MAX_SEARCHED) } else { count });
        let features = &all[..count];
        let (mut peak, mut has_excess) = (None::<Peak>, vec![false; axes.len()]);
        for (axis, Axis { positions, grid, .. }) in axes.iter().enumerate() {
            // Noise passes about once in √n variables. With more rows, a missed wave matters less.
            let rarity = ((grid.top * features.len() * axes.len()) as f64 * (n as f64).sqrt()).ln();
            // Fisher's form of the exponential tail, which holds for few rows too.
            let least = -(-2.0 * rarity / n as f64).exp_m1() * n as f64 / 2.0;
            for (pair, columns) in features.chunks(2).enumerate() {
                for (side, powers) in grid.powers(positions, columns)?.into_iter().enumerate() {
                    has_excess[axis] |= has_broad_excess(&powers, grid.blur);
                    let to_beat = peak.as_ref().map_or(0.0, |peak| peak.powers[peak.frequency]);
                    if let Some(frequency) = strongest(&powers, grid.blur, least, to_beat) {
                        let feature = 2 * pair + side;
                        peak = Some(Peak { axis, feature, frequency, powers, blur: grid.blur });
                    }
                }
            }
        }
        // A third of the rows stays free.
        let room = (left.freedom as usize).saturating_sub(n / 3);
        let dense_room = MAX_DENSE_TERMS.saturating_sub(self.dense_terms());
        // A wave has two terms, each of which explains its power.
        let of_peak =
            peak.as_ref().map_or(0.0, |peak| 2.0 * f64::from(peak.powers[peak.frequency]));
        if let Some(found) = plainest_days(axes, &all, n)
            && found.1.gain > of_peak
            && found.1.classes.len() <= room.min(dense_room)
        {
            self.days.push(found);
            return Ok(true);
        }
        if let Some(peak) = peak {
            let (Axis { positions, grid, .. }, column) =
                (&axes[peak.axis], &features[peak.feature]);
            let frequency = peak_near(peak.frequency as f64, positions, column)?;
            let room = room.min(dense_room);
            let known = self.seasons.iter_mut().position(|of| peak.extends(of, frequency, room));
            let place = known.or_else(|| {
                self.seasons.push(peak.season(frequency, room)?);
                Some(self.seasons.len() - 1)
            });
            if let Some(Season { frequency, harmonics, .. }) = place.map(|at| &mut self.seasons[at])
            {
                *frequency = grid.rounded((*frequency, *harmonics), positions, column)?;
                return Ok(true);
            }
        }
        let mut best = None;
        for axis in (0..axes.len()).filter(|&axis| has_excess[axis]) {
            let (own, banded) = (self.pieces(axis), self.banded().map(|(axis, _)| axis));
            let is_dense = banded.is_some_and(|banded| banded != axis);
            let most = own + if is_dense { room.min(dense_room) } else { room };
            let found = resolution(&axes[axis].scores, features, own, most.min(n / 2))?;
            if let Some((clarity, pieces)) = found
                && best.is_none_or(|(most, _, _)| clarity > most)
            {
                best = Some((clarity, axis, pieces));
            }
        }
        Ok(best.map(|(_, axis, pieces)| self.set_pieces(axis, pieces)).is_some())
    }
}

/// The number of leading features to search for waves and splines.
fn searched(variances: &[f64]) -> usize {
    let held = |count: usize| variances[..count].iter().sum::<f64>();
    let all = variances.len().min(MAX_SEARCHED);
    (2..all).step_by(2).find(|&count| held(count) >= SEARCHED_SHARE).unwrap_or(all)
}

/// The first `count` features, each with unit length.
fn leading(left: &Residuals, count: usize) -> Vec<Vec<f64>> {
    let unit = |col| {
        let scale =
            left.features.column(col).map(|value| value * value).sum::<f64>().sqrt().recip();
        left.features.column(col).map(|value| value * scale).collect()
    };
    (0..count).map(unit).collect()
}

/// The days that explain most of some feature, after their axis.
fn plainest_days(axes: &[Axis], features: &[Vec<f64>], n: usize) -> Option<(usize, Days)> {
    let (trials, mut found) = (features.len() as f64 * (n as f64).sqrt(), Vec::new());
    for (axis, Axis { calendar, .. }) in axes.iter().enumerate() {
        let Some(calendar) = calendar else { continue };
        found.extend(
            features.iter().filter_map(|column| Some((axis, calendar.plainest(column, trials)?))),
        );
    }
    found.into_iter().max_by(|a, b| a.1.gain.total_cmp(&b.1.gain))
}

/// The frequency of the highest peak above `to_beat` that has `least` times its background.
fn strongest(powers: &[f32], blur: f64, least: f64, mut to_beat: f32) -> Option<usize> {
    let mut best = None;
    for (k, &power) in powers.iter().enumerate().skip(1) {
        let own = f64::from(power);
        if own > least && power > to_beat && own > least * background(powers, blur, k) {
            (best, to_beat) = (Some(k), power);
        }
    }
    best
}

/// The level of the power around the frequency `k`, if that is raised, and else 1.
fn background(powers: &[f32], blur: f64, k: usize) -> f64 {
    // Rows in a few clumps widen each peak, so its surroundings lie farther off.
    let stride = (blur / 3.0).ceil() as usize;
    let below = SURROUNDINGS.min(k / stride);
    let near = powers[k - below * stride..].iter().step_by(stride).take(below + 1 + SURROUNDINGS);
    let mut near: Vec<f32> = near.copied().collect();
    // The upper quartile, since a broad excess may end beside the peak.
    let place = 3 * near.len() / 4;
    let level = f64::from(*near.select_nth_unstable_by(place, f32::total_cmp).1) / (2.0 * LN_2);
    if level > RAISED { level } else { 1.0 }
}

impl Peak {
    /// The harmonics of a frequency that the periodogram holds.
    fn resolved(&self, frequency: f64) -> usize {
        (self.powers.len() as f64 / frequency) as usize
    }

    /// If this `peak` is one of the next harmonics of a `season`, gives that up to `room` more terms.
    fn extends(&self, season: &mut Season, peak: f64, room: usize) -> bool {
        let harmonic = (peak / season.frequency).round() as usize;
        let resolved = self.resolved(season.frequency).max(harmonic);
        let wanted = (2 * harmonic).min(resolved).min(season.harmonics + room / 4);
        let is_next = season.axis == self.axis
            && (peak - harmonic as f64 * season.frequency).abs() < 0.5
            && (season.harmonics + 1..=wanted.min(4 * season.harmonics)).contains(&harmonic);
        if is_next {
            season.harmonics = wanted;
        }
        is_next
    }

    /// The season of at most `room` terms that has a harmonic at this `peak`, and most power in all.
    fn season(&self, peak: f64, room: usize) -> Option<Season> {
        let mut best: Option<(f64, Season)> = None;
        let (last, power) = (self.powers.len() - 1, |at: usize| {
            f64::from(self.powers[at]) / background(&self.powers, self.blur, at)
        });
        for overtone in 1..=MAX_OVERTONE {
            let mut frequency = peak / overtone as f64;
            if overtone > 1 && frequency < MIN_FUNDAMENTAL {
                break;
            }
            let resolved = self.resolved(frequency);
            let (most, mut gain) = (resolved.max(overtone).min(Season::most_harmonics(room)), 0.0);
            let mut precision = power(self.frequency) * overtone.pow(2) as f64;
            for harmonic in 1..=most {
                let at = ((harmonic as f64 * frequency).round() as usize).min(last);
                let height = power(at);
                gain += height.min(HARMONIC_CAP) - HARMONIC_PRICE;
                // An error of the frequency grows with each harmonic, so the clear ones correct it.
                if harmonic != overtone && height > HARMONIC_CAP && (1..last).contains(&at) {
                    let own = (at as f64
                        + vertex([at - 1, at, at + 1].map(|k| self.powers[k].into())))
                        / harmonic as f64;
                    let weight = height.min(MAX_SAY) * harmonic.pow(2) as f64;
                    precision += weight;
                    frequency += (own - frequency) * weight / precision;
                }
                if harmonic >= overtone && best.as_ref().is_none_or(|(most, _)| gain > *most) {
                    // Harmonics that are each lost in the noise can add up to a false link.
                    let harmonics = (2 * harmonic).min(most);
                    best = Some((gain, Season { axis: self.axis, frequency, harmonics }));
                }
            }
        }
        best.map(|(_, season)| season)
    }
}

/// Whether some octave has clearly more power than noise. This spares most variables [`resolution`].
fn has_broad_excess(powers: &[f32], blur: f64) -> bool {
    let starts = (0..).map(|octave| COARSEST << octave).take_while(|&start| start < powers.len());
    starts.map(|start| &powers[start..powers.len().min(2 * start)]).any(|octave| {
        let (sum, count) = (octave.iter().map(|&p| f64::from(p)).sum::<f64>(), octave.len() as f64);
        deviations(sum / count, 2.0 * (count / blur).max(1.0)) > CLEAR_EXCESS
    })
}

/// The pieces, above `current` and up to `most`, of splines that follow the `features` along `scores`,
/// after the standard deviations by which they do. That is twice the finest doubling with a clear gain.
fn resolution(
    scores: &Arc<Vec<f64>>,
    features: &[Vec<f64>],
    current: usize,
    most: usize,
) -> Result<Option<(f64, usize)>> {
    let mut distinct = sorted(scores.to_vec())?;
    distinct.dedup();
    let most = most.min(distinct.len() - 3).min(MAX_PIECES);
    if most <= current.max(COARSEST) {
        return Ok(None);
    }
    let explained = |pieces: usize| -> Result<Vec<f64>> {
        checkpoint()?;
        let band = Band::new(Splines::even(scores, &distinct, pieces)?)?;
        let coordinates =
            band.coordinates(features.len(), |rows, out| write_columns(features, rows, out))?;
        let columns = (0..features.len()).map(|col| Vec::from_iter(coordinates.column(col)));
        Ok(columns.map(|column| dot(&column, &column)).collect())
    };
    let (mut pieces, mut finer) = (most, explained(most)?);
    while pieces > current.max(COARSEST) {
        let half = (pieces / 2).max(current);
        let coarser = explained(half)?;
        let (added, free) = ((pieces - half) as f64, (scores.len() - pieces - 3) as f64);
        let ratio = |(fine, coarse): (&f64, &f64)| {
            (fine - coarse) / added * free / (1.0 - fine).max(f64::EPSILON)
        };
        let largest = finer.iter().zip(&coarser).map(ratio).fold(0.0, f64::max);
        let clarity = deviations(largest, added * free / (added + free));
        if clarity > CLEAR_EXCESS {
            return Ok(Some((clarity, most.min(2 * pieces))));
        }
        (pieces, finer) = (half, coarser);
    }
    Ok(None)
}

/// The normal score of a mean of this many squares of standard normals (Wilson and Hilferty).
fn deviations(mean: f64, squares: f64) -> f64 {
    let variance = 2.0 / (9.0 * squares);
    (mean.cbrt() - 1.0 + variance) / variance.sqrt()
}
