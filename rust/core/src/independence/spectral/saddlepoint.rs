//! The upper tail of a weighted sum of chi-squares, by the saddlepoint method (Kuonen 1999).

use std::f64::consts::{SQRT_2, TAU};

/// `weight`·(χ² - `degrees`), with that many degrees of freedom.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Term {
    pub weight: f64,
    pub degrees: f64,
}

/// What non-zero means add to some chi-squares of one `weight`. At weight 0 it is a normal variable.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Noncentral {
    pub weight: f64,
    pub variance: f64,
}

/// ln P(X ≥ z), where X adds to the terms the normal variable that makes its variance 1, and is
/// then given `skewness` more.
pub(crate) fn log_tail(terms: &[Term], z: f64, skewness: f64) -> f64 {
    noncentral_log_tail(terms, Noncentral::default(), z, skewness)
}

/// [`log_tail`], where X also has a `noncentral` part.
pub(super) fn noncentral_log_tail(
    terms: &[Term],
    noncentral: Noncentral,
    z: f64,
    skewness: f64,
) -> f64 {
    let Some(deviate) = normal_deviate(terms, noncentral, z) else { return 0.0 };
    // The cube root of Wilson and Hilferty, in a form that holds at zero skewness.
    let root = (1.0 + skewness * deviate / 2.0).cbrt();
    log_normal_tail(3.0 * deviate / (root * root + root + 1.0) + skewness / 6.0)
}

/// The point where a normal variable has the same tail. `None` if z lies below all that X can take.
fn normal_deviate(terms: &[Term], noncentral: Noncentral, z: f64) -> Option<f64> {
    let moment =
        |power| terms.iter().map(|term| term.degrees * term.weight.powi(power)).sum::<f64>();
    let normal = (1.0 - 2.0 * moment(2) - noncentral.variance).max(0.0);
    if z.abs() < 1e-4 {
        // The limit of the formula below, which is 0/0 at the mean.
        return Some(z + 8.0 * moment(3) / 6.0 + noncentral.variance * noncentral.weight);
    }
    let noncentral_pole = |t: f64| (1.0 - 2.0 * noncentral.weight * t).recip();
    // The first two derivatives of the cumulant generating function.
    let derivatives = |t: f64| {
        let (Noncentral { weight, variance }, pole) = (noncentral, noncentral_pole(t));
        let slope = t * (normal + variance * (1.0 - weight * t) * pole * pole);
        terms.iter().fold(
            (slope, normal + variance * pole.powi(3)),
            |(slope, curvature), &Term { weight, degrees }| {
                let (variance, pole) =
                    (2.0 * degrees * weight * weight, (1.0 - 2.0 * weight * t).recip());
                (slope + variance * t * pole, curvature + variance * pole * pole)
            },
        )
    };
    // The slope is convex, so Newton's method descends safely from any point beyond the root.
    let beyond = |term: &Term| z / (2.0 * term.weight * (term.degrees * term.weight + z));
    let start = z.min(z / (noncentral.variance + 2.0 * noncentral.weight * z));
    let mut t = if z > 0.0 { terms.iter().map(beyond).fold(start, f64::min) } else { z };
    for _ in 0..200 {
        let (slope, curvature) = derivatives(t);
        let step = (slope - z) / curvature;
        t -= step;
        if t < -1e12 {
            return None;
        }
        if step.abs() <= 1e-13 * t.abs() {
            break;
        }
    }
    let cumulant =
        |term: &Term| term.degrees * (-0.5 * (-2.0 * term.weight * t).ln_1p() - term.weight * t);
    let squares = (normal + noncentral.variance * noncentral_pole(t)) * t * t / 2.0;
    let cumulants = squares + terms.iter().map(cumulant).sum::<f64>();
    let w = (2.0 * (t * z - cumulants)).sqrt().copysign(z);
    let v = t * derivatives(t).1.sqrt();
    Some(w + (v / w).ln() / w)
}

fn log_normal_tail(z: f64) -> f64 {
    if z < 30.0 {
        return (0.5 * libm::erfc(z / SQRT_2)).ln();
    }
    // Where erfc nears underflow, the asymptotic series is accurate to 1e-7.
    -0.5 * z * z - (z * TAU.sqrt()).ln() + (3.0 / z.powi(4) - 1.0 / (z * z)).ln_1p()
}
