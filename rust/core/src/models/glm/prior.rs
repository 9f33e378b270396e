//! The Normal prior on the coefficients, the default one, and the prior on the dispersion.

use super::family::Family;
use super::rows::{BLOCK, Group, Kept, Place};
use crate::numeric::elementary::{LN_ROOT_TAU, softplus};
use crate::numeric::lanes::Lanes;
use crate::numeric::{Upper, add_scaled, dot, squares, sum_in_lanes};
use crate::posterior::integration::Batch;
use crate::runtime::{parallel, simd};
use crate::{Error, Result};

/// The default prior's sd for the linear predictor, and for a slope per unit of its column's spread.
const DEFAULT_SD: f64 = 2.5;

/// β ~ N(`mean`, (R'R)⁻¹).
#[derive(Clone)]
pub struct Prior {
    /// Of each coefficient.
    pub mean: Vec<f64>,
    /// R.
    pub root: Upper,
    /// The upper half of R'R.
    pub precision: Upper,
    /// The log density at the mean.
    pub log_peak: f64,
}

impl Prior {
    /// From the mean and R.
    pub fn new(mean: Vec<f64>, root: Upper) -> Self {
        let log_peak = root.log_determinant() - mean.len() as f64 * LN_ROOT_TAU;
        Self { mean, precision: root.gram(), root, log_peak }
    }

    /// Independent coefficients, but that the first has its mean and sd once the others times their
    /// `centres` are added to it.
    pub fn centred(mean: &[f64], sds: &[f64], centres: &[f64]) -> Result<Self> {
        let p = mean.len();
        if p == 0 || sds.len() != p || centres.len() != p {
            return Err(Error::Size("the prior needs a value for each term"));
        }
        let entry = |i: usize, j: usize| match (i, j) {
            _ if i == j => 1.0 / sds[i],
            (0, _) => centres[j] / sds[0],
            _ => 0.0,
        };
        let mut mean = mean.to_vec();
        mean[0] -= dot(&mean[1..], &centres[1..]);
        Ok(Self::new(mean, Upper::from_fn(p, entry)))
    }

    /// From a row-major covariance.
    pub fn with_covariance(mean: &[f64], covariance: &[f64]) -> Result<Self> {
        let p = mean.len();
        if p == 0 || covariance.len() != p * p {
            return Err(Error::Size("the prior needs a value for each term"));
        }
        let root = Upper::from_fn(p, |i, j| covariance[i * p + j]).reverse_cholesky(0.0);
        let root = root.map_err(|row| Error::NotPositiveDefinite { row: row + 1 })?;
        Ok(Self::new(mean.to_vec(), root.inverse()))
    }

    /// The log density at `beta`, whose gradient is added to `gradient`.
    pub fn evaluate(&self, beta: &[f64], gradient: &mut [f64]) -> f64 {
        let mut gaps: Vec<f64> =
            beta.iter().zip(&self.mean).map(|(own, mean)| own - mean).collect();
        self.root.apply(&mut gaps);
        let value = self.log_peak - 0.5 * squares(&gaps);
        self.root.apply_transposed(&mut gaps);
        add_scaled(gradient, -1.0, &gaps);
        value
    }

    /// The same at a batch of `points`.
    #[inline(always)]
    pub fn evaluate_at(&self, points: &[Batch], gradient: Option<&mut [Batch]>) -> Batch {
        let mut gaps: Vec<Batch> = points[..self.mean.len()].to_vec();
        for (gap, &mean) in gaps.iter_mut().zip(&self.mean) {
            *gap = *gap - Batch::splat(mean);
        }
        self.root.apply_lanes(&mut gaps);
        let value = Batch::splat(self.log_peak) - Batch::splat(0.5) * Lanes::dot(&gaps, &gaps);
        if let Some(gradient) = gradient {
            self.root.apply_transposed_lanes(&mut gaps);
            Lanes::add_scaled(gradient, Batch::splat(-1.0), &gaps);
        }
        value
    }

    /// The prior times exp(`tilt`'β), which is another Normal times the number whose log comes second.
    pub fn tilted(&self, tilt: &[f64]) -> (Self, f64) {
        let (spread, mut shift) = (self.root.inverse(), tilt.to_vec());
        spread.apply_transposed(&mut shift);
        let log_factor = dot(tilt, &self.mean) + 0.5 * squares(&shift);
        spread.apply(&mut shift);
        add_scaled(&mut shift, 1.0, &self.mean);
        (Self { mean: shift, ..self.clone() }, log_factor)
    }
}

/// The log density of ln φ, where √φ is half-t with 3 degrees of freedom and scale 1.
#[inline(always)]
pub fn log_dispersion_prior(log: f64) -> f64 {
    /// ln(2 / (π √3)).
    const CONSTANT: f64 = -1.000_888_849_623_509_8;
    const LN_3: f64 = 1.098_612_288_668_109_8;
    CONSTANT + 0.5 * log - 2.0 * softplus(log - LN_3)
}

/// The default prior, as the arguments of [`Prior::centred`].
#[expect(missing_docs, reason = "they are named as there")]
pub struct DefaultPrior {
    pub mean: Vec<f64>,
    pub sds: Vec<f64>,
    pub centres: Vec<f64>,
}

impl DefaultPrior {
    /// Learns it from the rows of every group, but for those with NaN or infinity.
    pub fn of(kept: &Kept, family: &dyn Family) -> Result<Self> {
        let finite = kept.finite_rows();
        let rows = finite.as_ref().unwrap_or(kept).all();
        let (p, count) = (rows.terms(), rows.observations());
        let spreads = Spread::of_columns(rows)?;
        let mut mean = vec![0.0; p];
        let mut sds: Vec<f64> = spreads.iter().map(|own| DEFAULT_SD / own.scale()).collect();
        let mut centres = vec![0.0; p];
        let level = overall_predictor(rows, family)?;

        if let Some(column) = spreads
            .iter()
            .position(|own| own.lowest == own.highest && own.lowest != 0.0)
            .or(kept.layout().intercept.then_some(0))
        {
            // A constant column is the intercept, whatever it is called.
            let value = if count > 0.0 { spreads[column].lowest } else { 1.0 };
            mean[column] = level / value;
            sds[0] = if column == 0 { DEFAULT_SD / value.abs() } else { sds[0] };
            for (centre, own) in centres.iter_mut().zip(&spreads).skip(1).filter(|_| column == 0) {
                *centre = own.mean / value;
            }
        } else {
            // Without one, the levels of a factor that has no baseline take its place.
            for column in kept.spanning_columns() {
                mean[column] = level;
            }
        }
        Ok(Self { mean, sds, centres })
    }
}

/// The link of the overall rate, less the offset.
fn overall_predictor(rows: Group, family: &dyn Family) -> Result<f64> {
    let is_binomial = family.kind().is_binomial();
    let highest = rows.pieces(BLOCK).flat_map(Group::offsets).copied().take(BLOCK).reduce(f64::max);
    let origin = highest.unwrap_or_default();
    let sums = |part: Group| {
        let mut sums = [0.0; 3];
        for block in part.pieces(BLOCK) {
            let (own, offsets) = (block.responses(), block.offsets());
            sums[0] += sum_in_lanes(own.counts, own.values, |count, y| count * y);
            if is_binomial || !rows.has_offsets() {
                sums[1] += sum_in_lanes(own.counts, own.trials, |count, trials| count * trials);
            } else {
                sums[1] += sum_in_lanes(own.counts, offsets, |count, offset| {
                    count * (offset - origin).exp()
                });
            }
            sums[2] += sum_in_lanes(own.counts, offsets, |count, offset| count * offset);
        }
        sums
    };
    let [events, size, offsets] =
        rows.reduce(2, sums, |a, b| std::array::from_fn(|own| a[own] + b[own]))?;
    if size == 0.0 {
        return Ok(0.0);
    }
    // With no events, or no failures, half of one keeps the rate from the end of its range.
    let is_at_end = events == 0.0 || (is_binomial && events >= size);
    let rate =
        if is_at_end { (events + 0.5) / (size + f64::from(is_binomial)) } else { events / size };
    Ok(family.link(rate) - if is_binomial { offsets / rows.observations() } else { origin })
}

/// The values of one column of the design.
#[derive(Clone, Copy)]
struct Spread {
    mean: f64,
    sd: f64,
    lowest: f64,
    highest: f64,
    has_others: bool,
}

impl Spread {
    /// The gap between its values if it has two, its size if it has one, and else its sd.
    fn scale(self) -> f64 {
        let scale = if self.has_others { self.sd } else { self.highest - self.lowest };
        [scale, self.highest.abs()].into_iter().find(|own| own.is_normal()).unwrap_or(1.0)
    }

    fn of_columns(rows: Group) -> Result<Vec<Self>> {
        let of_entry = |entry| {
            Ok(simd::dispatch(
                #[inline(always)]
                || Self::of_entry(rows, entry),
            ))
        };
        let entries = rows.entries().iter();
        let found: Result<Vec<_>> = if rows.len() > parallel::grain(4) {
            parallel::map(entries.collect(), of_entry)
        } else {
            entries.map(of_entry).collect()
        };
        let zero = Self { mean: 0.0, sd: 0.0, lowest: 0.0, highest: 0.0, has_others: false };
        let mut spreads = vec![zero; rows.terms()];
        for (column, spread) in found?.into_iter().flatten() {
            spreads[column] = spread;
        }
        Ok(spreads)
    }

    /// Those of the columns in which `entry` has any row.
    #[inline(always)]
    fn of_entry(rows: Group, entry: &super::rows::Entry) -> Vec<(usize, Self)> {
        let total = rows.observations();
        if let Place::Fixed(column) = entry.place {
            let blocks =
                rows.pieces(BLOCK).map(|block| (block.values(entry), block.responses().counts));
            return Self::of_values(&blocks.collect::<Vec<_>>(), total)
                .map(|own| (column, own))
                .into_iter()
                .collect();
        }
        // A dummy column is its own rows, and one zero that counts for all the others.
        let mut cells = vec![(Vec::new(), Vec::new()); rows.terms() + 1];
        for block in rows.pieces(BLOCK) {
            for (row, (&value, &count)) in
                block.values(entry).iter().zip(block.responses().counts).enumerate()
            {
                let (values, counts) = &mut cells[block.column(entry, row)];
                values.push(value);
                counts.push(count);
            }
        }
        let of_cell = |(column, (values, counts)): (usize, &(Vec<f64>, Vec<f64>))| {
            let rest = [total - counts.iter().sum::<f64>()];
            let parts = [(&values[..], &counts[..]), (&[0.0][..], &rest[..])];
            let used = if values.len() < rows.len() { 2 } else { 1 };
            Some((column, Self::of_values(&parts[..used], total).filter(|_| !values.is_empty())?))
        };
        cells[..rows.terms()].iter().enumerate().filter_map(of_cell).collect()
    }

    /// That of runs of values with their counts, which add up to `total`.
    #[inline(always)]
    fn of_values(runs: &[(&[f64], &[f64])], total: f64) -> Option<Self> {
        let mut values = runs.iter().flat_map(|(values, _)| *values).copied();
        let first = values.next()?;
        let second = values.find(|&value| value != first).unwrap_or(first);
        let has_others = values.any(|value| value != first && value != second);
        // Values are measured from the first in units of the gap, so that no square overflows.
        let unit =
            if second == first { 1.0 } else { (second - first).abs().max(1e-8 * first.abs()) };
        let (mut shift, mut squares, scale) = (0.0, 0.0, 1.0 / unit);
        for (values, counts) in runs {
            shift += sum_in_lanes(values, counts, |value, count| count * (value - first));
        }
        let mean = first + shift / total;
        for (values, counts) in runs {
            squares += sum_in_lanes(values, counts, |value, count| {
                count * (scale * (value - mean)).powi(2)
            });
        }
        let (lowest, highest) = (first.min(second), first.max(second));
        Some(Self { mean, sd: unit * (squares / total).sqrt(), lowest, highest, has_others })
    }
}
