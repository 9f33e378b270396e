//! Independent posterior draws. No fused multiply-add is used, so every processor rounds alike.

use super::independent::IndependentPosterior;
use super::noise::Envelope;
use super::posterior::{Forms, Noise, Posterior};
use super::{Model, Prior};
use crate::columns::table::{self, NULL, Table};
use crate::dist::{Gamma, InverseGamma};
use crate::numeric::add_scaled;
use crate::runtime::random::{self, Purpose, Rng, Share};
use crate::runtime::{cancel, parallel, simd};
use crate::{Error, Result};

/// Draws transformed together, few enough to stay in the first-level cache.
const BATCH: usize = 128;

/// How one group's sigma is drawn.
enum NoiseSource<'a> {
    Known(f64),
    Conjugate(InverseGamma),
    Independent(&'a IndependentPosterior, Option<Envelope<'a>>),
}

/// Draws of the coefficients and then sigma, each a row of [`BATCH`] values.
struct Draws {
    factors: Vec<f64>,
    values: Vec<f64>,
}

impl Draws {
    fn new(p: usize) -> Self {
        Self { factors: vec![0.0; p * BATCH], values: vec![0.0; (p + 1) * BATCH] }
    }

    #[inline(always)]
    fn of(&self, term: usize, count: usize) -> &[f64] {
        &self.values[term * BATCH..][..count]
    }

    #[inline(always)]
    fn fill(&mut self, forms: Forms, source: &NoiseSource, rng: &mut Rng, count: usize) {
        let (coefficients, sigmas) = self.values.split_at_mut(forms.p * BATCH);
        let sigmas = &mut sigmas[..count];
        let factors = &mut self.factors[..forms.p * count];
        random::fill_normal(rng, factors);
        let mut variances = |shape: f64, rate: f64, out: &mut [f64]| {
            Gamma { shape, rate: 1.0 }.draw(rng, out);
            out.iter_mut().for_each(|value| *value = rate / *value);
        };
        match source {
            NoiseSource::Known(sigma) => sigmas.fill(*sigma),
            NoiseSource::Conjugate(noise) => {
                variances(noise.shape, noise.rate, sigmas);
                sigmas.iter_mut().for_each(|value| *value = value.sqrt());
                for factor in factors.chunks_exact_mut(count) {
                    factor.iter_mut().zip(&*sigmas).for_each(|(value, sigma)| *value *= sigma);
                }
            }
            NoiseSource::Independent(posterior, envelope) => {
                match envelope {
                    None => variances(posterior.shape, posterior.shape, sigmas),
                    Some(envelope) => sigmas.fill_with(|| envelope.draw(rng)),
                }
                for (factor, direction) in
                    factors.chunks_exact_mut(count).zip(&posterior.directions)
                {
                    for (value, &variance) in factor.iter_mut().zip(&*sigmas) {
                        let (mean, share) = direction.given(variance.clamp(1e-300, 1e300));
                        *value = mean + share.sqrt() * *value;
                    }
                }
                sigmas.iter_mut().for_each(|value| *value = (*value * posterior.unit).sqrt());
            }
        }
        for (term, out) in coefficients.chunks_exact_mut(BATCH).enumerate() {
            let (form, out) = (forms.coefficient(term), &mut out[..count]);
            out.fill(0.0);
            for (&loading, factor) in form[1..].iter().zip(factors.chunks_exact(count)) {
                if loading != 0.0 {
                    add_scaled(out, loading, factor);
                }
            }
            out.iter_mut().for_each(|value| *value += form[0]);
        }
    }
}

impl<'a> NoiseSource<'a> {
    fn new(posterior: &'a Posterior) -> Self {
        match &posterior.noise {
            Noise::Known { sigma } => Self::Known(*sigma),
            Noise::Improper => Self::Known(NULL),
            Noise::Conjugate(noise) => Self::Conjugate(*noise),
            Noise::Independent(noise) => Self::Independent(
                noise,
                noise.as_inverse_gamma().is_none().then(|| Envelope::new(noise)),
            ),
        }
    }
}

impl Model<'_> {
    fn shares(&self, stream_ids: &[u128], draws: usize) -> Result<Vec<(Share, usize)>> {
        let p = self.terms();
        match stream_ids.len() == self.stats.groups() {
            true => Ok(random::shares(
                stream_ids.len(),
                draws,
                100 + self.cost(),
                10 + 3 * p + p * p / 16,
            )),
            false => Err(Error::Size("each group needs a key")),
        }
    }

    /// Calls `emit` with each batch of `share`, in order, and the number of draws in it.
    ///
    /// A term with no estimate is null if `are_reported`. Otherwise the draws are of one solution,
    /// which serves for the combinations that are estimable.
    #[inline(always)]
    fn draw(
        &self,
        share: &Share,
        seed: u64,
        stream_ids: &[u128],
        are_reported: bool,
        mut emit: impl FnMut(&Draws, usize),
    ) {
        let p = self.terms();
        let (mut solver, mut draws) = (self.solver(), Draws::new(p));
        simd::dispatch(
            #[inline(always)]
            || {
                for group in share.groups.clone() {
                    let posterior = solver.solve(p, self.stats.group(group));
                    let source = NoiseSource::new(&posterior);
                    let is_hidden =
                        |&term: &usize| posterior.filler_for_term(solver.forms(p), term).is_some();
                    let checked = if are_reported && posterior.aliases.is_some() { p } else { 0 };
                    let hidden: Vec<usize> = (0..checked).filter(is_hidden).collect();
                    for (block, size) in share.blocks() {
                        let is_cancelled = cancel::is_requested_at_width(p);
                        let mut rng =
                            random::stream(seed, Purpose::Parameters, stream_ids[group], block);
                        for count in parallel::pieces(0..size, BATCH).map(|batch| batch.len()) {
                            match posterior.filler_for_noise().or(is_cancelled.then_some(NULL)) {
                                Some(filler) => draws
                                    .values
                                    .chunks_mut(BATCH)
                                    .for_each(|row| row[..count].fill(filler)),
                                None => draws.fill(solver.forms(p), &source, &mut rng, count),
                            }
                            for term in &hidden {
                                draws.values[term * BATCH..][..count].fill(NULL);
                            }
                            emit(&draws, count);
                        }
                    }
                }
            },
        );
    }

    /// `draws` rows for each group: a column for each term, and one for sigma unless it is known.
    pub fn sample(&self, draws: usize, seed: u64, stream_ids: &[u128]) -> Result<Table> {
        let width = self.terms() + usize::from(!matches!(self.prior, Prior::KnownNoise { .. }));
        table::build(width, self.shares(stream_ids, draws)?, |share, sink| {
            self.draw(
                &share,
                seed,
                stream_ids,
                true,
                #[inline(always)]
                |draws, count| {
                    sink.append(|term| draws.of(term, count));
                },
            );
            Ok(())
        })
    }

    /// The same draws as the rows of `out`, which are `width` long: the terms, and perhaps sigma.
    /// Where terms are collinear, they are draws of one solution.
    pub fn sample_into(
        &self,
        mut out: &mut [f64],
        width: usize,
        seed: u64,
        stream_ids: &[u128],
    ) -> Result<()> {
        let draws = out.len() / (width * stream_ids.len()).max(1);
        let shares = self.shares(stream_ids, draws)?.into_iter();
        let tasks = shares
            .map(|(share, rows)| (share, out.split_off_mut(..rows * width).unwrap_or_default()));
        parallel::map(tasks.collect(), |(share, mut out): (Share, &mut [f64])| {
            self.draw(
                &share,
                seed,
                stream_ids,
                false,
                #[inline(always)]
                |draws, count| {
                    let rows = out.split_off_mut(..count * width).unwrap_or_default();
                    for term in 0..width {
                        for (row, &value) in rows.chunks_exact_mut(width).zip(draws.of(term, count))
                        {
                            row[term] = value;
                        }
                    }
                },
            );
            Ok(())
        })
        .map(drop)
    }
}
