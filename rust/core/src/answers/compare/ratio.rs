//! The distribution of one arm over another, by adaptive quadrature over the second.

use std::f64::consts::LN_2;

use super::arm::{Arm, Axis, width};
use super::search::{self, Crossing};
use crate::dist::Posterior::Exact;
use crate::dist::{Beta, Distribution, Marginal, Posterior, Probability, Tails};
use crate::numeric::quadrature::integrate;

/// The Gauss rule's error allowed per panel, as a share of the tail probability that is sought.
const TOLERANCE: f64 = 4e-7;

/// Whether a ratio to `control` means anything: its 95% interval, and the one that ends at `tail`,
/// must both lie on one side of zero.
pub fn is_clear_of_zero(control: &Posterior, tail: f64) -> bool {
    let tails = control.tails(0.0);
    tails.below.min(tails.above) < tail.min(0.025)
}

/// An arm over its control.
pub enum Ratio {
    /// Of two Gammas: the odds of a Beta, times a constant.
    Gammas { odds: Beta, log_factor: f64 },
    /// Of two Betas.
    Proportions(Arms),
    /// Of two that may have either sign.
    Signed(Arms),
}

/// Two posteriors, each on its own axis.
pub struct Arms {
    arm: Arm,
    control: Arm,
    /// What the values of each are measured from.
    origins: [f64; 2],
    breaks: [[f64; 5]; 2],
}

impl Ratio {
    pub fn new(arm: &Posterior, control: &Posterior) -> Option<Self> {
        if let (Exact(Marginal::Gamma(own)), Exact(Marginal::Gamma(other))) = (arm, control) {
            let odds = Beta { alpha: own.shape, beta: other.shape };
            return Some(Self::Gammas { odds, log_factor: (other.rate / own.rate).ln() });
        }
        let is_proportion = matches!(arm, Exact(Marginal::Beta(_)));
        let axes = [Axis::of(arm), Axis::of(control)];
        let (arm, control) = (Arm::new(arm, axes[0]), Arm::new(control, axes[1]));
        let breaks = [arm.breaks()?, control.breaks()?];
        let arms = Arms { arm, control, origins: axes.map(|axis| axis.centre), breaks };
        Some(if is_proportion { Self::Proportions(arms) } else { Self::Signed(arms) })
    }

    /// The tails at `ratio`.
    pub fn tails(&self, ratio: f64) -> Option<Tails> {
        Some(match self {
            Self::Signed(arms) => arms.signed(ratio, 0.1)?.tails,
            _ if ratio <= 0.0 => Tails::NONE_BELOW,
            Self::Proportions(arms) => arms.proportions(ratio.ln(), 0.1)?.tails,
            Self::Gammas { odds, log_factor } => odds.local(ratio.ln() - log_factor).tails,
        })
    }

    /// A quantile of the ratio less one.
    pub fn lift(&self, probability: Probability) -> Option<f64> {
        let size = probability.tails.below.min(probability.tails.above).min(0.1);
        // Searches in `unit`s from the `centre`.
        let solve = |at: &dyn Fn(f64) -> Option<Crossing>, centre: f64, unit: f64| {
            let crossing = |score: f64| {
                let found = at(centre + unit * score)?;
                Some(Crossing { density: found.density * unit, ..found })
            };
            Some(centre + unit * search::quantile(crossing, probability, probability.deviate)?)
        };
        match self {
            Self::Gammas { odds, log_factor } => {
                Some((odds.logit_quantile(probability)? + log_factor).exp_m1())
            }
            Self::Proportions(arms) => {
                let [own, other] = arms.breaks.map(|breaks| breaks.map(log_of_logit));
                // The second and fourth breaks are about six standard deviations apart.
                let unit = (own[3] - own[1]).hypot(other[3] - other[1]) / 6.0;
                solve(&|log| arms.proportions(log, size), own[2] - other[2], unit).map(f64::exp_m1)
            }
            Self::Signed(arms) => {
                let centre = arms.origins[0] / arms.origins[1];
                let spread =
                    width(&arms.arm.marginal).hypot(centre * width(&arms.control.marginal));
                let unit = spread / arms.origins[1].abs();
                Some(solve(&|ratio| arms.signed(ratio, size), centre, unit)? - 1.0)
            }
        }
    }
}

/// The log of the proportion that has this `logit`.
fn log_of_logit(logit: f64) -> f64 {
    logit.min(0.0) - (-logit.abs()).exp().ln_1p()
}

/// The log of one minus the proportion that has this `log`.
fn log_complement(log: f64) -> f64 {
    if log > -LN_2 { (-log.exp_m1()).ln() } else { (-log.exp()).ln_1p() }
}

impl Arms {
    /// The mean of what `given` says at each position of the control. It changes fastest between
    /// the `landmarks`, and the smaller tail is expected to be near `size`.
    fn mean(
        &self,
        landmarks: impl Iterator<Item = f64>,
        size: f64,
        given: impl Fn(f64) -> Crossing,
    ) -> Option<Crossing> {
        let own = self.breaks[1];
        let mut breaks: Vec<f64> = landmarks.filter(|&u| u > own[0] && u < own[4]).collect();
        breaks.extend(own);
        breaks.sort_by(f64::total_cmp);
        let totals = integrate(&breaks, 3, 2, (TOLERANCE * size).max(1e-13), |u, out| {
            let (Crossing { tails, density }, weight) = (given(u), self.control.density_on_axis(u));
            out.copy_from_slice(&[weight * tails.below, weight * tails.above, weight * density]);
        })?;
        Some(Crossing { tails: Tails::new(totals[0], totals[1]), density: totals[2] })
    }

    /// The distribution of the log of the ratio, worked in logs since a proportion may underflow.
    fn proportions(&self, log_ratio: f64, size: f64) -> Option<Crossing> {
        let logs = self.breaks[0].map(log_of_logit).into_iter().chain([0.0]);
        let landmarks = logs.map(|log| log - log_ratio).map(|log| log - log_complement(log));
        self.mean(landmarks, size, |u| {
            let log = log_of_logit(u) + log_ratio;
            if log >= 0.0 {
                return Crossing { tails: Tails::NONE_ABOVE, density: 0.0 };
            }
            let complement = log_complement(log);
            let (tails, density) = self.arm.at(log - complement);
            Crossing { tails, density: density / complement.exp() }
        })
    }

    /// The distribution of the ratio, whose inequality turns around where the control is negative.
    fn signed(&self, ratio: f64, size: f64) -> Option<Crossing> {
        let [arm_origin, control_origin] = self.origins;
        let shift = ratio * control_origin - arm_origin;
        let values = self.breaks[0].map(|u| (self.arm.value(u).0 - shift) / ratio);
        let landmarks = values.into_iter().chain([-control_origin]);
        self.mean(landmarks.map(|value| self.control.position(value)), size, |u| {
            let value = self.control.value(u).0;
            let (control, threshold) = (control_origin + value, ratio * value + shift);
            let tails = self.arm.marginal.tails(threshold);
            Crossing {
                tails: if control < 0.0 { tails.flipped() } else { tails },
                density: self.arm.density(threshold) * control.abs(),
            }
        })
    }
}
