//! What an expression may cost. Costs are in upstream's units: about one for each step, or for ten bytes of text.

/// One evaluation of one expression.
pub const CALL_COST: u64 = 1_000_000;
/// All rules of one custom object, or all validations of one policy binding.
pub const REQUEST_BUDGET: u64 = 10_000_000;
/// All match conditions of one webhook or one policy binding.
pub const MATCH_CONDITIONS_BUDGET: u64 = 2_500_000;
/// The estimate for one rule of a schema, over all the values that it may apply to.
pub const ESTIMATED_RULE_COST: u64 = 10_000_000;
/// The estimate for all rules of a schema.
pub const ESTIMATED_SCHEMA_COST: u64 = 100_000_000;

/// The size of a request, which bounds a value whose schema does not.
pub(crate) const REQUEST_BYTES: u64 = 3 * 1024 * 1024;
pub(crate) const EXPRESSION_CHARACTERS: usize = 100_000;
/// The nesting of an expression, and of the values that it builds.
pub(crate) const DEPTH: usize = 128;
/// The nesting of an evaluation, through the variables of a policy.
pub(crate) const EVALUATION_DEPTH: usize = 2 * DEPTH;
/// The parts of one type, such as the three of `map(string, int)`.
pub(crate) const TYPE_PARTS: usize = 2 * DEPTH;
