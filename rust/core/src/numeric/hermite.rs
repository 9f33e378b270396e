//! Gauss-Hermite rules, which give expectations under the standard Normal distribution.

use std::sync::OnceLock;

/// The most points that a rule may have. Past this the outer weights underflow.
pub const MAX_ORDER: usize = 256;

/// Points and weights that are exact for polynomials of degree below twice their number.
pub struct Rule {
    /// Increasing, and symmetric about zero.
    pub nodes: Vec<f64>,
    /// They sum to one.
    pub weights: Vec<f64>,
}

/// The rule with `order` points, from 1 to [`MAX_ORDER`]. Each is computed once.
pub fn rule(order: usize) -> &'static Rule {
    static RULES: [OnceLock<Rule>; MAX_ORDER] = [const { OnceLock::new() }; MAX_ORDER];
    RULES[order - 1].get_or_init(|| {
        let upper: Vec<f64> = (0..order / 2).map(|above| root(order, above)).collect();
        let lower = upper.iter().map(|node| -node);
        let middle = (order % 2 == 1).then_some(0.0);
        let nodes: Vec<f64> = lower.chain(middle).chain(upper.iter().rev().copied()).collect();
        let weight = |&node: &f64| 1.0 / polynomials(node).take(order).map(|h| h * h).sum::<f64>();
        Rule { weights: nodes.iter().map(weight).collect(), nodes }
    })
}

/// The two highest orthonormal polynomials that the rule with `order` points can tell, at each of
/// its nodes. A density that the rule resolves has next to none of them.
pub fn highest(order: usize) -> Vec<[f64; 2]> {
    let at =
        |&node: &f64| [2, 1].map(|less| polynomials(node).nth(order - less).unwrap_or_default());
    rule(order).nodes.iter().map(at).collect()
}

/// The orthonormal Hermite polynomials at `x`, from degree 0 upwards.
fn polynomials(x: f64) -> impl Iterator<Item = f64> {
    (0..).scan((0.0, 1.0), move |(previous, current), degree: u32| {
        let (value, degree) = (*current, f64::from(degree));
        *current = (x * value - degree.sqrt() * *previous) / (degree + 1.0).sqrt();
        *previous = value;
        Some(value)
    })
}

/// The positive root of the polynomial of degree `order` that has this many roots `above` it, by
/// bisection. The polynomials up to that degree change sign once for each root above their argument.
fn root(order: usize, above: usize) -> f64 {
    let roots_above = |x: f64| {
        let signs: Vec<bool> = polynomials(x).take(order + 1).map(|h| h < 0.0).collect();
        signs.windows(2).filter(|pair| pair[0] != pair[1]).count()
    };
    let (mut low, mut high) = (0.0, 2.0 * (order as f64).sqrt());
    for _ in 0..60 {
        let middle = f64::midpoint(low, high);
        if roots_above(middle) > above { low = middle } else { high = middle }
    }
    low.midpoint(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_gives_the_normal_moments_up_to_its_degree() {
        for order in [1, 2, 3, 4, 7, 20, 65, MAX_ORDER] {
            let Rule { nodes, weights } = rule(order);
            assert!(nodes.len() == order && nodes.is_sorted());
            let mut exact = 1.0;
            for degree in (0..2 * order.min(20) as i32).step_by(2) {
                let found: f64 = nodes.iter().zip(weights).map(|(x, w)| w * x.powi(degree)).sum();
                assert!((found / exact - 1.0).abs() < 1e-12, "{order} {degree} {found}");
                exact *= f64::from(degree + 1);
            }
        }
    }
}
