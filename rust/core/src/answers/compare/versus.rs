//! One arm against its control. Each answer is in closed form if it has one, else by the quick rule
//! if that applies, and else by adaptive quadrature.

use std::cell::LazyCell;

use super::difference::Difference;
use super::quick::Pair;
use super::ratio::{self, Ratio};
use crate::dist::Posterior::Exact;
use crate::dist::{Distribution, Marginal, Normal, Posterior, Probability, Tails};

/// What is asked of each arm and its control.
#[derive(Clone, Copy)]
pub struct Questions {
    pub interval: [Probability; 2],
    pub lower_is_better: bool,
    pub is_relative: bool,
    pub margin: Option<f64>,
}

/// A part is `None` if it was not asked for or does not exist, or if its integral or search fails.
#[derive(Default)]
pub struct Verdict {
    pub prob_beats_control: Option<f64>,
    /// Its mean, and the ends of its interval.
    pub difference: [Option<f64>; 3],
    /// Its median, and the ends of its interval.
    pub lift: [Option<f64>; 3],
    pub prob_equivalent: Option<f64>,
}

/// The probability between two points, given the tails at each.
fn between(low: Option<Tails>, high: Option<Tails>) -> Option<f64> {
    let (low, high) = low.zip(high)?;
    let within = if low.below < 0.5 { high.below - low.below } else { low.above - high.above };
    Some(within.clamp(0.0, 1.0))
}

/// `pair` holds the same `arm` and `control`.
pub fn against(arm: &Posterior, control: &Posterior, pair: &Pair, asked: Questions) -> Verdict {
    let normal = match (arm, control) {
        (Exact(Marginal::Normal(own)), Exact(Marginal::Normal(other))) => {
            Some(Normal { mean: own.mean - other.mean, sd: own.sd.hypot(other.sd) })
        }
        _ => None,
    };
    let adaptive = LazyCell::new(|| Difference::new(arm, control));
    let at_zero = match normal {
        Some(normal) => Some(normal.tails(0.0)),
        None => pair.at_zero().or_else(|| adaptive.as_ref()?.at_zero()),
    };
    let tails = |gap| match normal {
        Some(normal) => Some(normal.tails(gap)),
        None => pair.difference_tails(gap).or_else(|| adaptive.as_ref()?.tails(gap)),
    };
    let [lower, upper] = asked.interval.map(|end| match normal {
        Some(normal) => normal.quantile(end),
        None => pair.difference_quantile(end).or_else(|| adaptive.as_ref()?.quantile(end)),
    });
    let mean = arm.mean().zip(control.mean()).map(|(own, other)| own - other);
    let mut verdict = Verdict {
        prob_beats_control: at_zero
            .map(|own| if asked.lower_is_better { own.below } else { own.above }),
        difference: [mean, lower, upper],
        ..Verdict::default()
    };
    if !asked.is_relative {
        verdict.prob_equivalent = asked.margin.and_then(|gap| between(tails(-gap), tails(gap)));
    } else if ratio::is_clear_of_zero(control, asked.interval[0].tails.below) {
        add_lift(&mut verdict, arm, control, pair, asked);
    }
    verdict
}

fn add_lift(
    verdict: &mut Verdict,
    arm: &Posterior,
    control: &Posterior,
    pair: &Pair,
    asked: Questions,
) {
    let exact = LazyCell::new(|| Ratio::new(arm, control));
    let quick = (!matches!(arm, Exact(Marginal::Gamma(_)))).then_some(pair);
    let [lower, upper] = asked.interval;
    verdict.lift = [Probability::below(0.5), lower, upper].map(|probability| {
        let log = quick.and_then(|pair| pair.log_ratio_quantile(probability));
        log.map(f64::exp_m1).or_else(|| exact.as_ref()?.lift(probability))
    });
    let tails = |ratio| {
        quick.and_then(|pair| pair.ratio_tails(ratio)).or_else(|| exact.as_ref()?.tails(ratio))
    };
    verdict.prob_equivalent =
        asked.margin.and_then(|margin| between(tails(1.0 - margin), tails(1.0 + margin)));
}
