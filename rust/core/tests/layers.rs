//! Holds the order of the layers: a top-level module may name only those in the layers above it.

use std::fs;
use std::path::{Path, PathBuf};

/// The top-level modules, from the most basic. Those in one layer do not import each other.
const LAYERS: &[&[&str]] = &[
    &["error"],
    &["runtime"],
    &["numeric", "columns"],
    &["dist", "keys"],
    &["design"],
    &["stats"],
    &["posterior"],
    &["models", "answers"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// `source` without its comments, or the test module that ends it.
fn product_code(source: &str) -> String {
    let lines: Vec<_> = source.lines().collect();
    let opens_tests = |pair: &[&str]| pair[0] == "#[cfg(test)]" && pair[1].ends_with("mod tests {");
    let end = lines.windows(2).position(opens_tests).unwrap_or(lines.len());
    let code = lines[..end].iter().filter(|line| !line.trim_start().starts_with("//"));
    code.copied().collect::<Vec<_>>().join("\n")
}

fn first_name(path: &str) -> &str {
    let mut names =
        path.trim_start().split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    names.next().unwrap_or_default()
}

/// The first name of the path that `code` starts with, or of each path in its braces.
fn first_names(code: &str) -> Vec<&str> {
    let mut names = vec![first_name(code)];
    let mut depth = 0;
    for (position, letter) in code.char_indices() {
        match letter {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        if depth <= 0 {
            break;
        }
        if depth == 1 && matches!(letter, '{' | ',') {
            names.push(first_name(&code[position + 1..]));
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// What `source`, a file of `module`, names but may not.
fn forbidden_imports(module: &str, source: &str) -> Vec<String> {
    let own_layer = layer_of(module).unwrap_or_else(|| panic!("add `{module}` to LAYERS"));
    let is_allowed = |name: &str| {
        let named = if matches!(name, "Error" | "Result") { "error" } else { name };
        named == module || layer_of(named).is_some_and(|layer| layer < own_layer)
    };
    let code = product_code(source);
    let names = code.split("crate::").skip(1).flat_map(first_names);
    names.filter(|name| !is_allowed(name)).map(String::from).collect()
}

/// The Rust files at or under `path`, but for those that hold only tests.
fn source_files(path: &Path) -> Vec<PathBuf> {
    let is_named = |stem: &str| path.file_stem().is_some_and(|name| name == stem);
    if ["examples", "testing", "tests"].into_iter().any(is_named) {
        Vec::new()
    } else if path.is_dir() {
        let children = fs::read_dir(path).unwrap();
        children.flat_map(|child| source_files(&child.unwrap().path())).collect()
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        vec![path.to_owned()]
    } else {
        Vec::new()
    }
}

#[test]
fn each_module_imports_only_from_the_layers_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = source_files(&root);
    assert!(files.len() > LAYERS.len(), "the sources were not found");
    let mut breaches = Vec::new();
    for file in files.iter().filter(|&file| *file != root.join("lib.rs")) {
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap();
        for name in forbidden_imports(first_name(path), &fs::read_to_string(file).unwrap()) {
            breaches.push(format!("{path} names crate::{name}"));
        }
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn imports_from_below_or_beside_are_found() {
    assert_eq!(forbidden_imports("keys", "use crate::stats::Stats;"), ["stats"]);
    assert_eq!(forbidden_imports("keys", "let x = crate::dist::f();"), ["dist"]);
    let nested = "use crate::{\n    Error,\n    runtime::{simd, cancel},\n    design::Rows,\n};";
    assert_eq!(forbidden_imports("keys", nested), ["design"]);
}

#[test]
fn comments_and_test_modules_may_name_anything() {
    let source = "/// See [`crate::models`].\n#[cfg(test)]\nmod tests {\n    use crate::stats;\n}";
    assert!(forbidden_imports("keys", source).is_empty());
}
