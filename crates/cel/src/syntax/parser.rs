//! From tokens to a tree of bounded height, by precedence climbing.

use super::lexer::{Token, tokens};
use super::{Call, Entry, Expr, Form, Literal};
use crate::declared::is_reserved;
use crate::error::Fault;
use crate::limits::{DEPTH, EXPRESSION_CHARACTERS};

/// Each binary operator, with the name of its function and how tightly it binds.
const OPERATORS: [(&str, &str, u8); 14] = [
    ("||", "_||_", 1),
    ("&&", "_&&_", 2),
    ("==", "_==_", 3),
    ("!=", "_!=_", 3),
    ("<", "_<_", 3),
    ("<=", "_<=_", 3),
    (">", "_>_", 3),
    (">=", "_>=_", 3),
    ("in", "@in", 3),
    ("+", "_+_", 4),
    ("-", "_-_", 4),
    ("*", "_*_", 5),
    ("/", "_/_", 5),
    ("%", "_%_", 5),
];

type Parsed<'s> = Result<Expr<'s>, Fault>;

pub fn parse(source: &str) -> Parsed<'_> {
    if source.chars().count() > EXPRESSION_CHARACTERS {
        return Err(Fault::new(0, format_args!("an expression may have at most {EXPRESSION_CHARACTERS} characters")));
    }
    let mut parser = Parser { tokens: tokens(source)?, next: 0, depth: 0 };
    let expr = parser.expression()?;
    if *parser.peek() == Token::End { Ok(expr) } else { Err(parser.expected("the end of the expression")) }
}

fn too_deep(at: usize) -> Fault {
    Fault::new(at, format_args!("an expression may be nested at most {DEPTH} deep"))
}

fn node(at: usize, form: Form<'_>) -> Parsed<'_> {
    let height = form.height();
    if height > DEPTH { Err(too_deep(at)) } else { Ok(Expr { form: Box::new(form), at, height }) }
}

fn call<'s>(at: usize, target: Option<Expr<'s>>, name: &'s str, args: Vec<Expr<'s>>) -> Parsed<'s> {
    node(at, Form::Call(Call { target, name, args }))
}

struct Parser<'s> {
    tokens: Vec<(Token<'s>, usize)>,
    next: usize,
    depth: usize,
}

impl<'s> Parser<'s> {
    fn peek(&self) -> &Token<'s> {
        &self.tokens[self.next].0
    }

    fn at(&self) -> usize {
        self.tokens[self.next].1
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        let found = *self.peek() == Token::Symbol(symbol);
        self.next += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> Fault {
        Fault::new(self.at(), format_args!("Syntax error: expected {what}"))
    }

    fn expect(&mut self, symbol: &'static str) -> Result<(), Fault> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("'{symbol}'"))) }
    }

    fn word(&mut self) -> Result<&'s str, Fault> {
        let Token::Word(word) = *self.peek() else { return Err(self.expected("a name")) };
        self.next += 1;
        Ok(word)
    }

    fn deeper(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<'s>) -> Parsed<'s> {
        if self.depth == DEPTH {
            return Err(too_deep(self.at()));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Parsed<'s> {
        self.deeper(|parser| {
            let condition = parser.binary(1)?;
            if *parser.peek() == Token::Symbol("?") { parser.conditional(condition) } else { Ok(condition) }
        })
    }

    fn conditional(&mut self, condition: Expr<'s>) -> Parsed<'s> {
        let at = self.at();
        self.expect("?")?;
        let then = self.deeper(|parser| parser.binary(1))?;
        self.expect(":")?;
        call(at, None, "_?_:_", vec![condition, then, self.expression()?])
    }

    /// A run of `&&` or of `||` is one call, however long it is.
    fn binary(&mut self, least: u8) -> Parsed<'s> {
        let mut left = self.unary()?;
        while let Some((symbol, name, binding)) = OPERATORS
            .into_iter()
            .find(|(symbol, _, binding)| *binding >= least && *self.peek() == Token::Symbol(symbol))
        {
            let (at, mut args) = (self.at(), vec![left]);
            while (args.len() == 1 || matches!(symbol, "&&" | "||")) && self.eat(symbol) {
                args.push(self.deeper(|parser| parser.binary(binding + 1))?);
            }
            left = call(at, None, name, args)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<'s> {
        let at = self.at();
        let (symbol, name) = if *self.peek() == Token::Symbol("!") { ("!", "!_") } else { ("-", "-_") };
        let mut odd = false;
        while self.signed_number().is_none() && self.eat(symbol) {
            odd = !odd;
        }
        let primary = self.primary()?;
        let operand = self.suffixes(primary)?;
        if odd { call(at, None, name, vec![operand]) } else { Ok(operand) }
    }

    /// The number that comes next, if a minus sign precedes it.
    fn signed_number(&self) -> Option<Result<Literal, Fault>> {
        match &self.tokens[self.next..] {
            [(Token::Symbol("-"), _), (Token::Magnitude(digits), at), ..] => Some(integer(-i128::from(*digits), *at)),
            [(Token::Symbol("-"), _), (Token::Literal(Literal::Double(it)), _), ..] => Some(Ok(Literal::Double(-it))),
            _ => None,
        }
    }

    fn suffixes(&mut self, mut operand: Expr<'s>) -> Parsed<'s> {
        loop {
            operand = match self.peek() {
                Token::Symbol(".") => self.member(operand),
                Token::Symbol("[") => self.index(operand),
                _ => return Ok(operand),
            }?;
        }
    }

    fn member(&mut self, operand: Expr<'s>) -> Parsed<'s> {
        let dot = self.at();
        self.expect(".")?;
        let optional = self.eat("?");
        let (field, open) = (self.word()?, self.at());
        if !optional && self.eat("(") {
            return call(open, Some(operand), field, self.arguments()?);
        }
        node(dot, Form::Select { operand, field, optional })
    }

    fn index(&mut self, operand: Expr<'s>) -> Parsed<'s> {
        let at = self.at();
        self.expect("[")?;
        let name = if self.eat("?") { "_[?_]" } else { "_[_]" };
        let index = self.expression()?;
        self.expect("]")?;
        call(at, None, name, vec![operand, index])
    }

    fn primary(&mut self) -> Parsed<'s> {
        let at = self.at();
        if self.eat("(") {
            self.expression().and_then(|inner| self.expect(")").map(|()| inner))
        } else if self.eat("[") {
            self.entries("]").and_then(|entries| node(at, Form::List(entries)))
        } else if self.eat("{") {
            self.entries("}").and_then(|entries| node(at, Form::Map(entries)))
        } else if self.eat(".") || matches!(self.peek(), Token::Word(_)) {
            self.name_or_call()
        } else {
            self.literal().and_then(|literal| node(at, Form::Literal(literal)))
        }
    }

    fn literal(&mut self) -> Result<Literal, Fault> {
        let (literal, length) = match (self.signed_number(), self.peek()) {
            (Some(number), _) => (number?, 2),
            (None, Token::Magnitude(digits)) => (integer((*digits).into(), self.at())?, 1),
            (None, Token::Literal(literal)) => (literal.clone(), 1),
            _ => return Err(self.expected("a value")),
        };
        self.next += length;
        Ok(literal)
    }

    fn name_or_call(&mut self) -> Parsed<'s> {
        let (at, name, open) = (self.at(), self.word()?, self.at());
        if is_reserved(name) {
            return Err(Fault::new(at, format_args!("reserved identifier: {name}")));
        }
        if self.eat("(") { call(open, None, name, self.arguments()?) } else { node(at, Form::Name(name)) }
    }

    fn arguments(&mut self) -> Result<Vec<Expr<'s>>, Fault> {
        let mut args = Vec::new();
        while !self.eat(")") {
            if !args.is_empty() && !self.eat(",") {
                return Err(self.expected("',' or ')'"));
            }
            args.push(self.expression()?);
        }
        Ok(args)
    }

    fn entries(&mut self, close: &'static str) -> Result<Vec<Entry<'s>>, Fault> {
        let mut entries = Vec::new();
        while !self.eat(close) {
            let mut entry = Entry { optional: self.eat("?"), key: None, value: self.expression()? };
            if close == "}" {
                self.expect(":")?;
                entry.key = Some(std::mem::replace(&mut entry.value, self.expression()?));
            }
            entries.push(entry);
            if *self.peek() != Token::Symbol(close) {
                self.expect(",")?;
            }
        }
        Ok(entries)
    }
}

fn integer(value: i128, at: usize) -> Result<Literal, Fault> {
    value.try_into().map(Literal::Int).map_err(|_| Fault::new(at, "invalid int literal"))
}
