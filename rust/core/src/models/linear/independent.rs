//! The posterior when coefficients and noise are independent a priori.
//!
//! One rotation makes the prior and the data diagonal together. Given sigma² the latent
//! variables are then independent Normals, and what remains is an integral over u = log(sigma² / unit), which the
//! trapezoid rule does to rounding error. The density of u may have several modes.

use super::leaving_out::LEAST_SHARE;
use super::prior::Gaussian;
use crate::dist::{Component, Mixture, Normal};
use crate::numeric::grid::{Grid, NEGLIGIBLE};
use crate::numeric::{dot, svd};
use crate::posterior::{FittedRow, Forms, Status};

/// What the data say about one latent variable, whose prior is standard Normal.
#[derive(Clone, Copy)]
pub struct Direction {
    /// The data's precision for it, times sigma².
    information: f64,
    /// The signed residual along this direction at the prior mean.
    residual: f64,
}

impl Direction {
    /// Its mean and variance given the noise `variance`, in units.
    #[inline(always)]
    pub fn given(self, variance: f64) -> (f64, f64) {
        let share = 1.0 / (variance + self.information);
        (self.residual * (self.information.sqrt() * share), variance * share)
    }
}

/// A point of the trapezoid rule.
#[derive(Clone, Copy)]
pub struct Node {
    /// log(sigma² / unit).
    pub u: f64,
    /// exp(u): sigma² in units.
    variance: f64,
    /// The trapezoid weight, scaled so that the integral is one.
    weight: f64,
}

/// One group's posterior of sigma², and of its latent variables given that.
pub struct IndependentPosterior {
    /// The prior's shape plus half the observations.
    pub shape: f64,
    /// The variance in which all others are measured, so that none overflows.
    pub unit: f64,
    /// One for each latent variable.
    pub directions: Vec<Direction>,
    /// The least-squares residual sum of squares.
    unexplained: f64,
    /// The distance between nodes.
    pub step: f64,
    /// In descending order of u.
    pub nodes: Vec<Node>,
    /// Whether the first node stands for a whole tail that is a power law from there on.
    has_open_tail: bool,
    /// The log of the integral of the density as [`Self::log_density`] gives it.
    pub log_mass: f64,
}

impl IndependentPosterior {
    /// `root` is the data's square root, with the response last. The coefficients' forms are written.
    pub fn new(
        prior: &Gaussian,
        (shape, rate): (f64, f64),
        n: f64,
        root: &[f64],
        forms: &mut [f64],
    ) -> Result<Self, Status> {
        let (p, m) = (prior.mean.len(), prior.mean.len() + 1);
        let data = || root.chunks_exact(m).take(p);
        let mut rows = Vec::with_capacity(2 * p * p);
        for loadings in prior.root.chunks_exact(p) {
            rows.extend(data().map(|row| dot(row, loadings)));
            rows.extend(loadings);
        }
        svd::orthogonalise_rows(p, 2 * p, &mut rows).ok_or(Status::NotConverged)?;

        let residuals: Vec<f64> = data().map(|row| row[p] - dot(row, &prior.mean)).collect();
        let unexplained = root[m * m - 1].powi(2);
        let shape = shape + 0.5 * n;
        let unit = (rate + 0.5 * unexplained) / shape;
        let mut rotated: Vec<_> =
            rows.chunks_exact(2 * p).map(|row| (dot(&row[..p], row), row)).collect();
        rotated.sort_by(|a, b| b.0.total_cmp(&a.0));
        let rank = (0..p).filter(|&i| root[i * m + i] > 0.0).count();
        let directions = rotated.iter().enumerate().map(|(latent, &(squares, row))| {
            for term in 0..p {
                (forms[term * m], forms[term * m + 1 + latent]) = (prior.mean[term], row[p + term]);
            }
            // Past the rank, a row is rounding noise.
            if latent >= rank || squares == 0.0 {
                return Direction { information: 0.0, residual: 0.0 };
            }
            let along = residuals.iter().zip(row).map(|(own, x)| own * (x / squares.sqrt()));
            Direction { information: squares / unit, residual: along.sum::<f64>() / unit.sqrt() }
        });
        let mut posterior = Self {
            shape,
            unit,
            directions: directions.collect(),
            unexplained,
            // Half of the least standard deviation that any mode can have.
            step: 0.5 / (shape + 2.0 + p as f64 / 8.0).sqrt(),
            nodes: Vec::new(),
            has_open_tail: false,
            log_mass: f64::NAN,
        };
        posterior.place_nodes()?;
        Ok(posterior)
    }

    /// The log density of u, up to a constant.
    pub fn log_density(&self, u: f64) -> f64 {
        let variance = u.exp();
        let term = |d: &Direction| {
            (d.information / variance).ln_1p() + d.residual.powi(2) / (variance + d.information)
        };
        -self.shape * (u + (-u).exp_m1()) - 0.5 * self.directions.iter().map(term).sum::<f64>()
    }

    /// A bound on minus the second derivative of the log density between `u` and `u + step`.
    pub fn curvature_bound(&self, u: f64) -> f64 {
        let variance = u.exp();
        let term = |d: &Direction| {
            0.25 + (d.residual / (variance + d.information)).powi(2) * variance * self.step.exp()
        };
        self.shape / variance + 0.5 * self.directions.iter().map(term).sum::<f64>()
    }

    /// The same for any u from `low` to `high`.
    fn curvature_bound_between(&self, low: f64, high: f64) -> f64 {
        let (least, greatest) = (low.exp(), high.exp());
        let term = |d: &Direction| {
            // v / (v + information)² is greatest where v is nearest to the information.
            let variance = d.information.clamp(least, greatest);
            0.25 + (d.residual / (variance + d.information)).powi(2) * variance
        };
        self.shape / least + 0.5 * self.directions.iter().map(term).sum::<f64>()
    }

    /// Places a node at every multiple of the step where the density is not negligible, up to where
    /// it is a pure power law.
    fn place_nodes(&mut self) -> Result<(), Status> {
        let extent: f64 = self.directions.iter().map(|d| d.information + d.residual.powi(2)).sum();
        if !(extent + self.unit).is_finite() {
            return Err(Status::NotFinite(self.directions.len()));
        }
        // Past 1e15 observations the grid would be finer than f64 can count.
        if self.shape > 1e15 {
            return Err(Status::NotConverged);
        }
        let top = (extent.ln_1p() + (25.0 / self.shape).max(NEGLIGIBLE)).min(700.0);
        let top = (top / self.step).floor();
        // Every mode lies above zero, so below it the density only falls.
        let (mut bottom, at_zero) = (-8.0, self.log_density(0.0));
        while self.log_density(bottom * self.step) > at_zero - NEGLIGIBLE {
            bottom *= 2.0;
        }
        let grid = Grid {
            step: self.step,
            // Nodes must also serve the highest moment of sigma² that exists.
            power: (self.shape.ceil() - 1.0).min(2.0),
            log_density: |u| self.log_density(u),
            curvature_bound: |low, high| self.curvature_bound_between(low, high),
        };
        let (found, peak) = grid.search(bottom, top).ok_or(Status::NotConverged)?;
        self.has_open_tail = found.first().is_some_and(|&(u, _)| u == top * self.step);
        let node =
            |&(u, log): &(f64, f64)| Node { u, variance: u.exp(), weight: (log - peak).exp() };
        self.nodes = found.iter().map(node).collect();
        let total: f64 = self.weighted(0.0).map(|(weight, _)| weight).sum();
        self.nodes.iter_mut().for_each(|node| node.weight /= total);
        self.log_mass = peak + (total * self.step).ln();
        if self.log_mass.is_finite() { Ok(()) } else { Err(Status::NotConverged) }
    }

    /// Weights and variances (in units) for a function that grows as the variance to `power`.
    fn weighted(&self, power: f64) -> impl Iterator<Item = (f64, f64)> {
        let geometric = -1.0 / ((power - self.shape) * self.step).exp_m1();
        let first = if self.has_open_tail { geometric } else { 1.0 };
        let scales = std::iter::once(first).chain(std::iter::repeat(1.0));
        self.nodes.iter().zip(scales).map(|(node, scale)| (node.weight * scale, node.variance))
    }

    /// The posterior mean of a function of sigma² that grows more slowly than any power.
    pub fn expect(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.weighted(0.0).map(|(weight, variance)| weight * function(variance * self.unit)).sum()
    }

    /// The mean of sigma².
    pub fn noise_mean(&self) -> f64 {
        if self.shape <= 1.0 {
            return f64::INFINITY;
        }
        self.unit * self.weighted(1.0).map(|(weight, variance)| weight * variance).sum::<f64>()
    }

    /// The sd of sigma².
    pub fn noise_sd(&self) -> f64 {
        if self.shape <= 2.0 {
            return f64::INFINITY;
        }
        let mean = self.noise_mean() / self.unit;
        let squares = self
            .weighted(2.0)
            .map(|(weight, variance)| weight * (variance - mean) * (variance - mean));
        self.unit * squares.sum::<f64>().sqrt()
    }

    /// The mean and variance of `form` given the noise `variance`, in units.
    fn given(&self, form: &[f64], variance: f64) -> (f64, f64) {
        self.directions.iter().zip(&form[1..]).fold((form[0], 0.0), |sums, (direction, loading)| {
            let (mean, share) = direction.given(variance);
            (sums.0 + loading * mean, sums.1 + loading * share * loading)
        })
    }

    /// As [`Law::marginal`](crate::posterior::Law::marginal).
    pub fn mixture<'a>(
        &self,
        form: &[f64],
        extra: f64,
        components: &'a mut Vec<Component>,
    ) -> Mixture<'a> {
        components.clear();
        let mut within = 0.0;
        components.extend(self.weighted(0.0).map(|(weight, variance)| {
            let (mean, spread) = self.given(form, variance);
            within += weight * spread;
            Component {
                weight,
                normal: Normal { mean, sd: (spread + extra * self.unit * variance).sqrt() },
            }
        }));
        let first = components[0].normal.mean;
        let mean = first
            + components.iter().map(|part| part.weight * (part.normal.mean - first)).sum::<f64>();
        let between: f64 =
            components.iter().map(|part| part.weight * (part.normal.mean - mean).powi(2)).sum();
        let noise = if extra > 0.0 { extra * self.noise_mean() } else { 0.0 };
        let has_moments = extra == 0.0 || self.shape > 0.5;
        let sd = (within + between + noise).sqrt();
        Mixture { components, mean: has_moments.then_some(mean), sd: has_moments.then_some(sd) }
    }

    /// Writes the prediction of `row` from the others at each node, with the weight that the node
    /// has without it. It is false if these nodes do not cover that posterior.
    pub fn reweight_without(&self, row: &FittedRow, components: &mut Vec<Component>) -> bool {
        let weight = row.count * row.precision;
        components.clear();
        for node in &self.nodes {
            let (centre, spread) = self.given(row.form, node.variance);
            let variance = self.unit * node.variance;
            let leverage = weight * spread / variance;
            let left = 1.0 - leverage;
            if left < LEAST_SHARE {
                return false;
            }
            let residual = (row.response - centre) / left;
            let misfit = weight * left * residual * residual / variance;
            let sd = (spread / left + variance / row.precision).sqrt();
            // The weight is divided by the row's likelihood given the others, and is a log for now.
            let log = node.weight.ln() + 0.5 * (row.count * node.u - left.ln() + misfit);
            let normal = Normal { mean: centre - leverage * residual, sd };
            components.push(Component { weight: log, normal });
        }
        let largest = components.iter().map(|part| part.weight).fold(f64::MIN, f64::max);
        components.iter_mut().for_each(|part| part.weight = (part.weight - largest).exp());
        let total: f64 = components.iter().map(|part| part.weight).sum();
        components.iter_mut().for_each(|part| part.weight /= total);

        let is_outermost = |index: usize| {
            let is_next = |other: Option<&Node>| {
                other.is_some_and(|other| (other.u - self.nodes[index].u).abs() < 1.5 * self.step)
            };
            !is_next(self.nodes.get(index + 1)) || !is_next(self.nodes.get(index.wrapping_sub(1)))
        };
        (0..components.len()).all(|index| components[index].weight < 1e-10 || !is_outermost(index))
    }

    /// The mixture of the `components` that [`Self::reweight_without`] wrote, with no sd.
    pub fn mixture_without<'a>(&self, row: &FittedRow, components: &'a [Component]) -> Mixture<'a> {
        let mean = components.iter().map(|part| part.weight * part.normal.mean).sum();
        let has_mean = self.shape - 0.5 * row.count > 0.5;
        Mixture { components, mean: has_mean.then_some(mean), sd: None }
    }

    /// As [`Law::centre_and_leverage`](crate::posterior::Law::centre_and_leverage).
    pub fn centre_and_leverage(&self, form: &[f64]) -> (f64, f64) {
        self.weighted(0.0).fold((0.0, 0.0), |sums, (weight, variance)| {
            let (mean, spread) = self.given(form, variance);
            (sums.0 + weight * mean, sums.1 + weight * spread / (variance * self.unit))
        })
    }

    /// The covariance given sigma², averaged, plus that of the means given sigma².
    pub fn covariance(&self, forms: Forms, out: &mut [f64]) {
        let p = forms.p;
        let centres: Vec<f64> =
            (0..p).map(|term| self.centre_and_leverage(forms.coefficient(term)).0).collect();
        let (mut shares, mut offsets) = (vec![0.0; p], vec![0.0; p]);
        out.fill(0.0);
        for (weight, variance) in self.weighted(0.0) {
            for index in 0..p {
                shares[index] += weight * self.directions[index].given(variance).1;
                offsets[index] = self.given(forms.coefficient(index), variance).0 - centres[index];
            }
            for (index, value) in out.iter_mut().enumerate() {
                *value += weight * (offsets[index / p] * offsets[index % p]);
            }
        }
        for (index, value) in out.iter_mut().enumerate() {
            let (a, b) = (forms.coefficient(index / p), forms.coefficient(index % p));
            *value +=
                (0..p).map(|latent| a[1 + latent] * b[1 + latent] * shares[latent]).sum::<f64>();
        }
    }

    /// The posterior mean of RSS / sigma², and the RSS at the posterior mean.
    pub fn misfits(&self) -> (f64, f64) {
        let (mut expected, mut at_mean) =
            (self.expect(|variance| self.unexplained / variance), self.unexplained);
        for direction in &self.directions {
            let mut left = 0.0;
            for (weight, variance) in self.weighted(0.0) {
                let share = direction.given(variance).1;
                expected +=
                    weight * ((direction.residual * share).powi(2) / variance + (1.0 - share));
                left += weight * direction.residual * share;
            }
            at_mean += self.unit * left * left;
        }
        (expected, at_mean)
    }
}
