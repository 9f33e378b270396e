//! Successes among trials, with the logit, probit or complementary log-log link.

use cdflib::special::{beta_log, dinvnr, try_beta_inc};
use rand::RngExt;

use super::{
    Conditional, Dispersion, Family, Kind, Likelihood, Response, logistic, logistic_derivatives,
};
use crate::numeric::elementary::{
    LN_ROOT_TAU, exp, exp_remainder, ln, ln_1p, positive_part, rough_decay, scaled_normal_tail,
    select, softplus,
};
use crate::runtime::random::Rng;

/// The family, for any link.
pub struct Binomial<L>(pub L);

/// The probability p of a success, as a function of η.
pub trait Link: Sync {
    const KIND: Kind;

    fn probability(eta: f64) -> f64;

    fn inverse(probability: f64) -> f64;

    /// ln p and ln(1 - p).
    fn logs(eta: f64) -> (f64, f64);

    /// The derivatives of `successes` ln p + `failures` ln(1 - p).
    fn derivatives(eta: f64, successes: f64, failures: f64) -> [f64; 4];
}

/// p = 1 / (1 + exp(-η)).
pub struct Logit;

impl Link for Logit {
    const KIND: Kind = Kind::Logit;

    #[inline(always)]
    fn probability(eta: f64) -> f64 {
        logistic(eta).0
    }

    fn inverse(probability: f64) -> f64 {
        probability.ln() - (-probability).ln_1p()
    }

    #[inline(always)]
    fn logs(eta: f64) -> (f64, f64) {
        let shared = ln_1p(exp(-eta.abs()));
        (-positive_part(-eta) - shared, -positive_part(eta) - shared)
    }

    #[inline(always)]
    fn derivatives(eta: f64, successes: f64, failures: f64) -> [f64; 4] {
        logistic_derivatives(eta, successes, failures)
    }
}

/// p = Φ(η).
pub struct Probit;

impl Probit {
    /// The derivatives of ln Φ at x, given the first of them.
    #[inline(always)]
    fn chain(x: f64, first: f64) -> [f64; 4] {
        // Far below zero x + `first` cancels, and is nearly -1 / x.
        let gap = select(x < -1e3, -1.0 / x, x + first);
        let second = -first * gap;
        let third = -(second * gap + first * (1.0 + second));
        [first, second, third, -(third * (gap + first) + 2.0 * second * (1.0 + second))]
    }
}

impl Link for Probit {
    const KIND: Kind = Kind::Probit;

    #[inline(always)]
    fn probability(eta: f64) -> f64 {
        let tail = scaled_normal_tail(eta.abs()) * exp(-0.5 * eta * eta);
        select(eta < 0.0, tail, 1.0 - tail)
    }

    fn inverse(probability: f64) -> f64 {
        let inside = |probability: f64| probability.max(1e-300);
        dinvnr(inside(probability), inside(1.0 - probability))
    }

    #[inline(always)]
    fn logs(eta: f64) -> (f64, f64) {
        let scaled = scaled_normal_tail(eta.abs());
        let small = ln(scaled) - 0.5 * eta * eta;
        let large = ln(1.0 - scaled * exp(-0.5 * eta * eta));
        (select(eta < 0.0, small, large), select(eta < 0.0, large, small))
    }

    #[inline(always)]
    fn derivatives(eta: f64, successes: f64, failures: f64) -> [f64; 4] {
        let (scaled, bell) = (scaled_normal_tail(eta.abs()), exp(-0.5 * eta * eta));
        let peak = exp(-LN_ROOT_TAU);
        let (steep, gentle) = (peak / scaled, peak * bell / (1.0 - scaled * bell));
        let up = Self::chain(eta, select(eta < 0.0, steep, gentle));
        let down = Self::chain(-eta, select(eta < 0.0, gentle, steep));
        [
            successes * up[0] - failures * down[0],
            successes * up[1] + failures * down[1],
            successes * up[2] - failures * down[2],
            successes * up[3] + failures * down[3],
        ]
    }
}

/// p = 1 - exp(-u), where u = exp(η).
pub struct CLogLog;

impl CLogLog {
    /// u, p, and p / u, with u no greater than it need be for p to be one.
    #[inline(always)]
    fn parts(eta: f64) -> (f64, f64, f64) {
        let u = exp(select(eta > 6.0, 6.0, eta));
        let ratio = 1.0 - u * exp_remainder(-u);
        let p = select(u < 0.3, u * ratio, 1.0 - exp(-u));
        (u, p, select(u < 0.3, ratio, p / u))
    }
}

impl Link for CLogLog {
    const KIND: Kind = Kind::CLogLog;

    #[inline(always)]
    fn probability(eta: f64) -> f64 {
        Self::parts(eta).1
    }

    fn inverse(probability: f64) -> f64 {
        (-(-probability).ln_1p()).ln().min(6.0)
    }

    #[inline(always)]
    fn logs(eta: f64) -> (f64, f64) {
        let (u, p, ratio) = Self::parts(eta);
        (ln(select(u < 0.3, ratio, p)) + select(u < 0.3, eta, 0.0), -exp(eta))
    }

    #[inline(always)]
    fn derivatives(eta: f64, successes: f64, failures: f64) -> [f64; 4] {
        let (u, _, ratio) = Self::parts(eta);
        let first = exp(-u) / ratio;
        let growth = select(u < 1e-8, -0.5 * u, 1.0 - u - first);
        let second = first * growth;
        let third = second * growth - first * (u + second);
        let fourth = third * growth - 2.0 * second * (u + second) - first * (u + third);
        let rate = failures * exp(eta);
        [
            successes * first - rate,
            successes * second - rate,
            successes * third - rate,
            successes * fourth - rate,
        ]
    }
}

impl<L: Link> Likelihood for Binomial<L> {
    const IS_FACTORED: bool = matches!(L::KIND, Kind::Logit);

    #[inline(always)]
    fn kernel(eta: f64, y: Response, _: Dispersion) -> f64 {
        let (success, failure) = L::logs(eta);
        y.value * success + (y.trials - y.value) * failure
    }

    #[inline(always)]
    fn derivatives(eta: f64, y: Response, _: Dispersion) -> [f64; 4] {
        L::derivatives(eta, y.value, y.trials - y.value)
    }

    #[inline(always)]
    fn mean(eta: f64) -> f64 {
        L::probability(eta)
    }

    #[inline(always)]
    fn start(y: Response) -> f64 {
        let logit = ln((y.value + 0.5) / (y.trials - y.value + 0.5));
        match L::KIND {
            Kind::Probit => logit / (2.5 + 0.35 * logit.abs()).sqrt(),
            Kind::CLogLog => ln(softplus(logit)),
            _ => logit,
        }
    }

    #[inline(always)]
    fn factored(eta: f64, y: Response) -> (f64, f64) {
        (y.value.mul_add(eta, -positive_part(eta)), 1.0 + rough_decay(eta))
    }
}

/// How many times the binomial variance a response has. It is below `trials`, which would need
/// every trial to agree.
fn inflation(trials: f64, dispersion: f64) -> f64 {
    dispersion.min(1.0 + 0.99 * (trials - 1.0)).max(1.0)
}

/// The shapes of the Beta distribution of the row's own probability, if it is overdispersed.
fn beta_shapes(given: Conditional) -> Option<(f64, f64)> {
    let inflation = inflation(given.trials, given.dispersion);
    let size = (given.trials - inflation) / (inflation - 1.0);
    let mean = given.mean.clamp(1e-300, 1.0 - f64::EPSILON);
    (inflation > 1.0).then_some((size * mean, size * (1.0 - mean)))
}

fn log_choices(y: f64, trials: f64) -> f64 {
    if y == 0.0 || y == trials {
        0.0
    } else {
        -trials.ln_1p() - beta_log(y + 1.0, trials - y + 1.0)
    }
}

fn log_beta_binomial(y: f64, trials: f64, (alpha, beta): (f64, f64)) -> f64 {
    log_choices(y, trials) + beta_log(alpha + y, beta + (trials - y)) - beta_log(alpha, beta)
}

fn beta_below(alpha: f64, beta: f64, x: f64) -> f64 {
    try_beta_inc(alpha, beta, x, 1.0 - x).map_or(f64::NAN, |tails| tails.0)
}

/// The beta-binomial probability of at most `y`, which is below `trials`.
fn beta_binomial_below(y: f64, trials: f64, (alpha, beta): (f64, f64)) -> f64 {
    /// Past this many terms, a Beta with the same moments takes the place of their sum.
    const MOST_TERMS: f64 = 500.0;
    if y > 0.5 * trials {
        return 1.0 - beta_binomial_below(trials - y - 1.0, trials, (beta, alpha));
    }
    if y > MOST_TERMS {
        let scale = (trials - 1.0) / (trials + alpha + beta);
        return beta_below(scale * alpha, scale * beta, (y + 0.5) / trials);
    }
    let mut log_term = log_beta_binomial(0.0, trials, (alpha, beta));
    let mut sum = log_term.exp();
    for count in (0..y as u32).map(f64::from) {
        let rest = trials - count;
        log_term += (rest * (alpha + count) / ((count + 1.0) * (beta + (rest - 1.0)))).ln();
        sum += log_term.exp();
    }
    sum
}

impl<L: Link> Family for Binomial<L> {
    fn kind(&self) -> Kind {
        L::KIND
    }

    fn link(&self, mean: f64) -> f64 {
        L::inverse(mean)
    }

    fn constant(&self, y: f64, trials: f64) -> f64 {
        log_choices(y, trials)
    }

    fn variance_terms(&self, trials: f64, dispersion: f64) -> [f64; 2] {
        let size = trials * inflation(trials, dispersion);
        [size, -size]
    }

    fn below(&self, y: f64, given: Conditional) -> f64 {
        match beta_shapes(given) {
            _ if y >= given.trials => 1.0,
            Some(shapes) => beta_binomial_below(y, given.trials, shapes),
            None if given.trials == 1.0 => 1.0 - given.mean,
            None => 1.0 - beta_below(y + 1.0, given.trials - y, given.mean),
        }
    }

    fn log_density(&self, y: f64, eta: f64, trials: f64, dispersion: f64) -> f64 {
        use super::Kernels;
        match beta_shapes(Conditional { mean: self.mean_of_row(eta), trials, dispersion }) {
            Some(shapes) => log_beta_binomial(y, trials, shapes),
            None => log_choices(y, trials) + self.kernel_of_row(eta, y, trials, Dispersion::ONE),
        }
    }

    fn draw(&self, given: Conditional, rng: &mut Rng) -> f64 {
        let own = |(alpha, beta)| {
            rand_distr::Beta::new(alpha, beta).map_or(f64::NAN, |own| rng.sample(own))
        };
        let probability = beta_shapes(given).map_or(given.mean, own);
        rand_distr::Binomial::new(given.trials as u64, probability)
            .map_or(f64::NAN, |own| rng.sample(own) as f64)
    }
}
