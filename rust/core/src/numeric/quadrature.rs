//! Adaptive Gauss-Kronrod (7, 15) integration of several functions at once.

use crate::runtime::cancel;

/// Abscissa, Kronrod weight and Gauss weight on [-1, 1]; all but the last are mirrored.
const NODES: [(f64, f64, f64); 8] = [
    (0.991_455_371_120_812_6, 0.022_935_322_010_529_225, 0.0),
    (0.949_107_912_342_758_5, 0.063_092_092_629_978_56, 0.129_484_966_168_869_7),
    (0.864_864_423_359_769_1, 0.104_790_010_322_250_19, 0.0),
    (0.741_531_185_599_394_5, 0.140_653_259_715_525_92, 0.279_705_391_489_276_64),
    (0.586_087_235_467_691_1, 0.169_004_726_639_267_9, 0.0),
    (0.405_845_151_377_397_2, 0.190_350_578_064_785_42, 0.381_830_050_505_118_9),
    (0.207_784_955_007_898_48, 0.204_432_940_075_298_89, 0.0),
    (0.0, 0.209_482_141_084_727_82, 0.417_959_183_673_469_4),
];

/// Splits allowed in one integral, so that noise cannot make it run on.
const MAX_SPLITS: usize = 2000;

/// The 15 points of the rule on `[start, end]`, each with its Kronrod and Gauss weight.
pub fn rule(start: f64, end: f64) -> impl Iterator<Item = (f64, f64, f64)> {
    let middle = start.midpoint(end);
    let half = 0.5 * (end - start);
    let mirrored = NODES[..7].iter().map(|&(x, kronrod, gauss)| (-x, kronrod, gauss));
    mirrored
        .chain(NODES)
        .map(move |(x, kronrod, gauss)| (middle + half * x, half * kronrod, half * gauss))
}

/// Integrates over consecutive `breaks`, splitting a panel while any of the first `controlled`
/// integrals has an error estimate above `tolerance`. `integrand` fills one value per integral.
///
/// It gives `None` if the splits run out with more error left than a few panels are allowed.
pub fn integrate(
    breaks: &[f64],
    count: usize,
    controlled: usize,
    tolerance: f64,
    mut integrand: impl FnMut(f64, &mut [f64]),
) -> Option<Vec<f64>> {
    let mut totals = vec![0.0; count];
    let mut scratch = vec![0.0; 3 * count];
    let mut panels: Vec<_> = breaks.windows(2).map(|pair| (pair[0], pair[1])).collect();
    let mut splits = 0;
    // The error of the panels that could not be split.
    let mut unresolved = 0.0;
    while let Some((start, end)) = panels.pop() {
        if cancel::is_requested_at_width(count) {
            return None;
        }
        scratch.fill(0.0);
        let (values, rest) = scratch.split_at_mut(count);
        let (sums, errors) = rest.split_at_mut(count);
        for (x, kronrod, gauss) in rule(start, end) {
            integrand(x, values);
            for index in 0..count {
                sums[index] += kronrod * values[index];
                errors[index] += (kronrod - gauss) * values[index];
            }
        }
        let error = errors[..controlled].iter().fold(0.0, |most, error| error.abs().max(most));
        if splits < MAX_SPLITS && error > tolerance {
            splits += 1;
            let middle = start.midpoint(end);
            panels.extend([(start, middle), (middle, end)]);
        } else {
            unresolved += if error > tolerance { error } else { 0.0 };
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += *sum);
        }
    }
    (unresolved <= 4.0 * tolerance).then_some(totals)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn the_rules_are_exact_up_to_their_degrees() {
        for degree in 0..=22 {
            let exact = 1.0 / f64::from(degree + 1);
            let kronrod = rule(0.0, 1.0).map(|(x, weight, _)| weight * x.powi(degree));
            assert_close(kronrod.sum(), exact, 1e-15);
            if degree <= 13 {
                let gauss = rule(0.0, 1.0).map(|(x, _, weight)| weight * x.powi(degree));
                assert_close(gauss.sum(), exact, 1e-15);
            }
        }
    }

    #[test]
    fn panels_are_split_around_a_narrow_peak() {
        let integrand = |x: f64, out: &mut [f64]| out.copy_from_slice(&[1e-4 / (1e-8 + x * x), x]);
        let totals = integrate(&[-1.0, 0.5, 2.0], 2, 1, 1e-12, integrand).unwrap();
        assert_close(totals[0], 1e4f64.atan() + 2e4f64.atan(), 1e-12);
        assert_close(totals[1], 1.5, 1e-14);
    }

    #[test]
    fn running_out_of_splits_is_a_failure_only_for_a_controlled_integral() {
        let integrand = |x: f64, out: &mut [f64]| out.copy_from_slice(&[1.0, (1e9 * x).sin()]);
        assert_eq!(integrate(&[0.0, 1.0], 2, 2, 1e-12, integrand), None);
        assert_close(integrate(&[0.0, 1.0], 2, 1, 1e-12, integrand).unwrap()[0], 1.0, 1e-15);
    }
}
