//! From the distribution of a linear predictor to that of the mean response, and of an observation.

use super::family::{Conditional, Family, Kind};
use crate::dist::{Distribution, Probability, Tabulated};
use crate::numeric::roots::{Bracket, increasing_root};
use crate::posterior::integration::{Batch, POINTS};

/// Evenly spaced Normal scores that are at most `step` apart and span ±`reach`, with their weights.
/// For a smooth function this rule is as good as Gauss's.
fn scores(step: f64, reach: f64) -> impl Iterator<Item = (f64, f64)> + Clone {
    let half = (reach / step).ceil() as i32;
    let all = (-half..=half).map(move |index| f64::from(index) * step);
    let total: f64 = all.clone().map(|score| (-0.5 * score * score).exp()).sum();
    all.map(move |score| (score, (-0.5 * score * score).exp() / total))
}

/// The mean and sd of the mean response, if η has the distribution `link`.
pub fn response_moments(family: &dyn Family, link: &Tabulated) -> (f64, f64) {
    static NARROW: std::sync::LazyLock<Vec<(f64, f64)>> =
        std::sync::LazyLock::new(|| scores(0.4, 5.9).collect());
    let sd = link.sd().unwrap_or_else(|| link.width());
    // The square of a small or unbounded mean is ruled by the score 2 sd.
    let wide: Vec<_> = if sd > 0.5 {
        scores((0.4 / sd).clamp(0.002, 0.4), (5.0 + 2.0 * sd).min(36.0)).collect()
    } else {
        Vec::new()
    };
    let nodes = if wide.is_empty() { &*NARROW } else { &wide };
    let batch = |nodes: &[(f64, f64)]| {
        Batch::from_fn(|lane| nodes.get(lane).map_or(0.0, |own| link.at_score(own.0).0))
    };
    let mut means: Vec<Batch> = nodes.chunks(POINTS).map(batch).collect();
    family.to_means(&mut means);
    let pairs = || nodes.iter().zip(means.iter().flat_map(|own| &own.0));
    let mean: f64 = pairs().map(|((_, weight), own)| weight * own).sum();
    let variance: f64 =
        pairs().map(|((_, weight), own)| weight * (own - mean) * (own - mean)).sum();
    (mean, variance.sqrt())
}

/// One value of η and φ.
#[derive(Clone, Copy)]
struct Node {
    weight: f64,
    eta: f64,
    given: Conditional,
}

/// The distribution of an observation, as a mixture over η and φ.
pub struct Predictive<'a> {
    family: &'a dyn Family,
    trials: f64,
    nodes: Vec<Node>,
}

impl<'a> Predictive<'a> {
    /// Nothing yet, for a row with so many `trials`.
    pub fn new(family: &'a dyn Family, trials: f64) -> Self {
        Self { family, trials, nodes: Vec::new() }
    }

    /// Adds a part of this `weight`, in which η is known to be `eta`.
    pub fn add_point(&mut self, weight: f64, eta: f64, dispersion: f64) {
        let given =
            Conditional { mean: self.family.mean_of_row(eta), trials: self.trials, dispersion };
        self.nodes.push(Node { weight, eta, given });
    }

    /// Adds a part of this `weight`, in which η has the distribution `link`. The weights must come
    /// to one in the end.
    pub fn add(&mut self, weight: f64, link: &Tabulated, dispersion: f64) {
        const REACH: f64 = 7.0;
        const FINEST: f64 = 0.025;
        // Nodes must be no further apart in their means than an observation's own sd.
        let step_at = |score: f64| {
            let [low, high] = [score - 0.25, score + 0.25]
                .map(|own| self.family.mean_of_row(link.at_score(own).0));
            let given = Conditional { mean: low.midpoint(high), trials: self.trials, dispersion };
            let noise = self.family.variance(given).sqrt() / self.trials;
            (0.5 * noise / (high - low)).min(1.0 / link.at_score(score).1)
        };
        let step = [-2.0, 0.0, 2.0].map(step_at).into_iter().fold(0.8, f64::min).max(FINEST);
        for (score, share) in scores(step, REACH) {
            self.add_point(weight * share, link.at_score(score).0, dispersion);
        }
    }

    /// The mean of an observation and its sd, which a far tail of η or φ may make too small.
    pub fn moments(&self) -> (f64, f64) {
        let mean: f64 =
            self.nodes.iter().map(|own| own.weight * self.trials * own.given.mean).sum();
        let part = |own: &Node| {
            own.weight
                * (self.family.variance(own.given) + (self.trials * own.given.mean - mean).powi(2))
        };
        (mean, self.nodes.iter().map(part).sum::<f64>().sqrt())
    }

    /// The log of each node's weight times its density at `y` to this `power`, and the greatest.
    fn log_terms(&self, y: f64, power: f64) -> (Vec<f64>, f64) {
        let term = |own: &Node| {
            own.weight.ln()
                + power * self.family.log_density(y, own.eta, self.trials, own.given.dispersion)
        };
        let terms: Vec<f64> = self.nodes.iter().map(term).collect();
        let most = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        (terms, most)
    }

    /// The log of the probability or density of `y`.
    pub fn log_density(&self, y: f64) -> f64 {
        let (terms, most) = self.log_terms(y, 1.0);
        most + terms.iter().map(|term| (term - most).exp()).sum::<f64>().ln()
    }

    /// What it would be had `count` observations of `y` not been fitted, unless that moves the
    /// weight too far for the nodes to tell. The fit divided their log-likelihood by `divisor`.
    pub fn without(&self, y: f64, count: f64, divisor: f64) -> Option<Self> {
        const LARGEST_CHANGE: f64 = 1.4;
        let plain = |own: &Node| Node {
            given: Conditional { dispersion: own.given.dispersion / divisor, ..own.given },
            ..*own
        };
        let fitted = Self { nodes: self.nodes.iter().map(plain).collect(), ..*self };
        let (terms, most) = fitted.log_terms(y, -count / divisor);
        let total: f64 = terms.iter().map(|term| (term - most).exp()).sum();
        let moved =
            |(own, term): (&Node, &f64)| Node { weight: (term - most).exp() / total, ..*own };
        let nodes: Vec<Node> = self.nodes.iter().zip(&terms).map(moved).collect();
        let change: f64 = nodes
            .iter()
            .zip(&self.nodes)
            .map(|(new, old)| new.weight * new.weight / old.weight)
            .sum();
        (change <= LARGEST_CHANGE).then_some(Self { nodes, ..*self })
    }

    fn below(&self, y: f64, negligible: f64) -> f64 {
        let nodes = self.nodes.iter().filter(|own| own.weight > negligible);
        nodes.map(|own| own.weight * self.family.below(y, own.given)).sum()
    }

    /// The least response with at least this `probability` at or below it.
    pub fn quantile(&self, probability: Probability) -> Option<f64> {
        let wanted = probability.tails.below;
        let negligible = 1e-3 * wanted.min(probability.tails.above) / self.nodes.len() as f64;
        // The search starts from the cube-root Normal with the moments of the nodes that matter.
        let bulk = Self {
            nodes: self.nodes.iter().filter(|own| own.weight > 1e-4).copied().collect(),
            ..*self
        };
        let (mean, sd) = bulk.moments();
        let spread = (sd / (3.0 * mean)).min(0.3);
        let guess = (mean
            * (1.0 - spread * spread + spread * probability.deviate).max(0.05).powi(3))
        .min(1e300);
        if self.family.kind() == Kind::Gamma {
            return continuous_quantile(|y| self.below(y, negligible), wanted, guess, 3.0 * spread);
        }
        let most = if self.family.kind().is_binomial() { self.trials } else { f64::INFINITY };
        whole_quantile(
            |y| if y >= most { 1.0 } else { self.below(y, negligible) },
            wanted,
            guess.min(most),
            sd,
        )
    }
}

/// By the secant method in units of `scale` on the log of the response.
fn continuous_quantile(
    below: impl Fn(f64) -> f64,
    wanted: f64,
    guess: f64,
    scale: f64,
) -> Option<f64> {
    let logit =
        |probability: f64| (probability / (1.0 - probability).max(0.0)).ln().clamp(-1e3, 1e3);
    let mut last: Option<(f64, f64)> = None;
    let excess = |x: f64| {
        let y = guess * (scale * x).exp();
        let value = logit(if y == 0.0 { 0.0 } else { below(y) }) - logit(wanted);
        let slope = last.map_or(2.0, |(before, old)| (value - old) / (x - before));
        last = Some((x, value));
        (value, slope)
    };
    let anywhere = Bracket { low: f64::NEG_INFINITY, high: f64::INFINITY };
    increasing_root(excess, anywhere, 0.0, 1e-4).map(|x| guess * (scale * x).exp())
}

/// By steps that grow until they pass the quantile, and then by halving, to a thousandth of the
/// lesser of `sd` and the quantile.
fn whole_quantile(below: impl Fn(f64) -> f64, wanted: f64, guess: f64, sd: f64) -> Option<f64> {
    // The quantile is above `low` and at most `high`.
    let (mut low, mut high) = (-1.0, f64::INFINITY);
    let (mut y, mut stride) = (guess.round(), (0.05 * sd.min(guess)).ceil().max(1.0));
    while high - low > (1e-3 * sd.min(low)).max(1.0).max(1e-15 * low) {
        let found = below(y);
        if found.is_nan() {
            return None;
        }
        if found >= wanted {
            high = y
        } else {
            low = y
        }
        y = if high == f64::INFINITY {
            low + stride
        } else if low < 0.0 && high - stride > 0.0 {
            high - stride
        } else {
            low.midpoint(high).floor().max(low + 1.0)
        };
        stride *= 3.0;
        if y > 1e300 {
            break;
        }
    }
    Some(high)
}
