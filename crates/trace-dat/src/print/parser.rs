//! Parses the C after `print fmt:` into a template and its arguments.

use heatline_base::Endian;

use super::Template;
use super::expression::{Binary, Expression, Helper, Names, Number, Scope, Unary};
use super::lexer::{Token, tokens};
use crate::{Field, Format, Integer, Kernel};

/// Evaluation recurses, so formats that nest more deeply, or are longer, are not parsed.
const NESTING_LIMIT: usize = 100;
const OPERATOR_LIMIT: usize = 1000;

pub(super) fn parse(kernel: &Kernel, format: &Format) -> Option<(Template, Vec<Expression>)> {
    let tokens = tokens(format.print_source()?, kernel.layout.word)?;
    let (Token::Text(text), rest) = tokens.split_first()? else { return None };
    let mut parser = Parser { kernel, format, rest, nesting: 0, operators: 0 };
    let mut arguments = Vec::new();
    while parser.eat(",") {
        arguments.push(parser.expression()?);
    }
    let template = Template::parse(text, kernel.layout.word);
    let wanted =
        template.parts.iter().map(|(_, it)| 1 + it.stars.iter().filter(|&&star| star).count());
    (parser.rest.is_empty() && wanted.sum::<usize>() <= arguments.len())
        .then_some((template, arguments))
}

struct Parser<'a> {
    kernel: &'a Kernel,
    format: &'a Format,
    rest: &'a [Token<'a>],
    nesting: usize,
    operators: usize,
}

/// With how tightly it binds.
fn binary_operator(mark: &str) -> Option<(Binary, u8)> {
    Some(match mark {
        "*" => (Binary::Multiply, 10),
        "/" => (Binary::Divide, 10),
        "%" => (Binary::Remainder, 10),
        "+" => (Binary::Add, 9),
        "-" => (Binary::Subtract, 9),
        "<<" => (Binary::ShiftLeft, 8),
        ">>" => (Binary::ShiftRight, 8),
        "<" => (Binary::Less, 7),
        "<=" => (Binary::LessOrEqual, 7),
        ">" => (Binary::Greater, 7),
        ">=" => (Binary::GreaterOrEqual, 7),
        "==" => (Binary::Equal, 6),
        "!=" => (Binary::NotEqual, 6),
        "&" => (Binary::BitAnd, 5),
        "^" => (Binary::BitXor, 4),
        "|" => (Binary::BitOr, 3),
        "&&" => (Binary::And, 2),
        "||" => (Binary::Or, 1),
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    fn eat(&mut self, mark: &'static str) -> bool {
        let is_next = self.rest.first() == Some(&Token::Mark(mark));
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    fn expect(&mut self, mark: &'static str) -> Option<()> {
        self.eat(mark).then_some(())
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Expression>) -> Option<Expression> {
        self.nesting += 1;
        let expression = (self.nesting <= NESTING_LIMIT).then(|| parse(self))?;
        self.nesting -= 1;
        expression
    }

    /// Works out an operation on constants, as most of those in a format are.
    fn fold(&mut self, operation: Expression) -> Option<Expression> {
        if operation.operands().iter().all(|it| matches!(it, Expression::Number(_))) {
            let scope = Scope { record: &[], endian: self.kernel.layout.endian };
            return Some(scope.number(&operation).map_or(Expression::Unknown, Expression::Number));
        }
        self.operators += 1;
        (self.operators <= OPERATOR_LIMIT).then_some(operation)
    }

    fn expression(&mut self) -> Option<Expression> {
        let condition = self.operation(0)?;
        if !self.eat("?") {
            return Some(condition);
        }
        let then = self.nested(Self::expression)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::expression)?;
        self.fold(Expression::Choice([condition, then, otherwise].into()))
    }

    fn operation(&mut self, looser: u8) -> Option<Expression> {
        let mut left = self.nested(Self::prefixed)?;
        while let [Token::Mark(mark), rest @ ..] = self.rest
            && let Some((operator, strength)) = binary_operator(mark)
            && strength > looser
        {
            self.rest = rest;
            let right = self.operation(strength)?;
            left = self.fold(Expression::Binary(operator, [left, right].into()))?;
        }
        Some(left)
    }

    fn prefixed(&mut self) -> Option<Expression> {
        let operator = if let Some(cast) = self.cast() {
            cast
        } else if self.eat("-") {
            Some(Unary::Negate)
        } else if self.eat("!") {
            Some(Unary::Not)
        } else if self.eat("~") {
            Some(Unary::Complement)
        } else if self.eat("+") || self.eat("&") {
            None
        } else if self.eat("*") {
            let pointer = self.nested(Self::prefixed)?;
            return self.fold(Expression::Index([pointer, int(0)].into()));
        } else {
            return self.indexed();
        };
        let operand = self.nested(Self::prefixed)?;
        match operator {
            Some(operator) => self.fold(Expression::Unary(operator, operand.into())),
            None => Some(operand),
        }
    }

    /// The type in the parentheses that come next, whether it is a pointer, and what follows.
    fn type_name(&self) -> Option<(Option<Integer>, bool, &'a [Token<'a>])> {
        let inside = self.rest.strip_prefix(&[Token::Mark("(")])?;
        let name =
            |token: &Token<'a>| if let Token::Name(name) = *token { Some(name) } else { None };
        let words = inside.iter().map_while(name);
        let count = words.clone().count();
        let stars = inside[count..].iter().take_while(|&it| *it == Token::Mark("*")).count();
        let rest = inside[count + stars..].strip_prefix(&[Token::Mark(")")])?;
        (count > 0).then(|| (Integer::named(words, self.kernel.layout.word), stars > 0, rest))
    }

    /// The inner `None` is a cast to a typedef of unknown size, which changes nothing.
    fn cast(&mut self) -> Option<Option<Unary>> {
        let (integer, is_pointer, rest) = self.type_name()?;
        // Without the kernel's typedefs, `(name) - 1` could be either.
        let is_cast = match (&self.rest[1], rest.first()?) {
            _ if is_pointer || integer.is_some() => true,
            (Token::Name(name), Token::Mark("-")) => name.ends_with("_t"),
            (_, Token::Mark(mark)) => matches!(*mark, "(" | "~" | "!"),
            _ => true,
        };
        is_cast.then(|| {
            self.rest = rest;
            match is_pointer {
                true => Some(Unary::PointerCast(integer.unwrap_or(Integer::unsigned(1)))),
                false => integer.map(Unary::Cast),
            }
        })
    }

    fn indexed(&mut self) -> Option<Expression> {
        let mut expression = self.primary()?;
        while self.eat("[") {
            let index = self.expression()?;
            self.expect("]")?;
            expression = self.fold(Expression::Index([expression, index].into()))?;
        }
        Some(expression)
    }

    fn primary(&mut self) -> Option<Expression> {
        use Token::{Mark, Name};
        if let [Name("REC"), Mark("->"), rest @ ..]
        | [Mark("("), Name("REC"), Mark(")"), Mark("->"), rest @ ..] = self.rest
        {
            self.rest = rest;
            return self.field().map(Expression::Field);
        }
        match self.rest.split_off_first()? {
            &Token::Number(bits, integer) => Some(Expression::Number(Number::new(bits, integer))),
            Token::Text(text) => Some(Expression::Text(text.clone())),
            Mark("(") => self.expression().filter(|_| self.eat(")")),
            Mark(_) => None,
            Name("sizeof") => self.size_of(),
            Name(name) if self.eat("(") => self.call(name).filter(|_| self.eat(")")),
            Name(name) => Some(self.constant(name)),
        }
    }

    fn field(&mut self) -> Option<Box<Field>> {
        // The kernel's own name for the fields that all events have.
        if let [Token::Name("ent"), Token::Mark("."), Token::Name(name), rest @ ..] = self.rest {
            self.rest = rest;
            return self.format.field(&format!("common_{name}")).cloned().map(Box::new);
        }
        let Token::Name(name) = self.rest.split_off_first()? else { return None };
        self.format.field(name).cloned().map(Box::new)
    }

    fn size_of(&mut self) -> Option<Expression> {
        let word = self.kernel.layout.word;
        let size = match self.type_name() {
            Some((integer, is_pointer, rest)) => {
                self.rest = rest;
                if is_pointer { word } else { integer?.size }.into()
            }
            None => match self.nested(Self::prefixed)? {
                Expression::Index(operands) => operands[0].as_field()?.integer.size.into(),
                other => other.as_field()?.size as u64,
            },
        };
        Some(Expression::Number(Number::new(size, Integer::unsigned(word))))
    }

    fn constant(&self, name: &str) -> Expression {
        // Kernels before 4.1 left these enumerators unresolved.
        const SOFT_IRQS: [&str; 10] = [
            "HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER",
            "RCU",
        ];
        let soft_irq = SOFT_IRQS.iter().position(|&it| name.strip_suffix("_SOFTIRQ") == Some(it));
        match name {
            "false" | "NULL" | "HRTIMER_NORESTART" => int(0),
            "true" | "HRTIMER_RESTART" => int(1),
            _ if let Some(number) = soft_irq => int(number as u64),
            // Scripts written for trace-cmd expect a variable to stand for its address.
            _ if name.starts_with(char::is_lowercase)
                && let Some(address) = self.kernel.symbols.address_of(name) =>
            {
                Expression::Number(Number::new(address, Integer::unsigned(self.kernel.layout.word)))
            }
            _ => Expression::Unknown,
        }
    }

    /// Parses up to the closing parenthesis.
    fn call(&mut self, name: &str) -> Option<Expression> {
        let of_field = |helper, field| Expression::Helper(helper, vec![Expression::Field(field)]);
        let is_big = self.kernel.layout.endian == Endian::Big;
        Some(
            match name.trim_start_matches('_').replace("get_rel_", "get_").trim_end_matches("_u64")
            {
                "get_str" | "get_dynamic_array" | "get_sockaddr" => {
                    Expression::Field(self.field()?)
                }
                "get_dynamic_array_len" => Expression::Length(self.field()?),
                "get_bitmask" => of_field(Helper::Bitmask, self.field()?),
                "get_cpumask" => of_field(Helper::CpuList, self.field()?),
                "print_symbolic" => {
                    let value = self.arguments(1)?;
                    Expression::Helper(Helper::Symbolic(self.names()?), value)
                }
                "print_flags" => {
                    let value_and_separator = self.arguments(2)?;
                    Expression::Helper(Helper::Flags(self.names()?), value_and_separator)
                }
                "print_hex" => {
                    Expression::Helper(Helper::Hex { separator: b" " }, self.arguments(2)?)
                }
                "print_hex_str" => {
                    Expression::Helper(Helper::Hex { separator: b"" }, self.arguments(2)?)
                }
                "print_array" => Expression::Helper(Helper::Array, self.arguments(3)?),
                "print_dynamic_array" => {
                    let field = self.field().filter(|_| self.eat(","))?;
                    let size =
                        self.expression().filter(|it| matches!(it, Expression::Number(_)))?;
                    let count = Expression::Binary(
                        Binary::Divide,
                        [Expression::Length(field.clone()), size.clone()].into(),
                    );
                    Expression::Helper(Helper::Array, vec![Expression::Field(field), count, size])
                }
                "print_ns_to_secs" => self.by_a_billion(Binary::Divide)?,
                "print_ns_without_secs" => self.by_a_billion(Binary::Remainder)?,
                "builtin_expect" => self.arguments(2)?.swap_remove(0),
                "builtin_constant_p" => {
                    int(matches!(self.expression()?, Expression::Number(_)).into())
                }
                // The tick rate is not recorded, so this stays in jiffies, as in trace-cmd.
                "jiffies_to_msecs" => self.expression()?,
                "ntohs" | "be16_to_cpu" if is_big => self.expression()?,
                "ntohl" | "be32_to_cpu" if is_big => self.expression()?,
                "fswab16" | "builtin_bswap16" | "ntohs" | "be16_to_cpu" => self.swapped(2)?,
                "fswab32" | "builtin_bswap32" | "ntohl" | "be32_to_cpu" => self.swapped(4)?,
                "fswab64" | "builtin_bswap64" => self.swapped(8)?,
                _ => return None,
            },
        )
    }

    fn by_a_billion(&mut self, operator: Binary) -> Option<Expression> {
        Some(Expression::Binary(operator, [self.expression()?, int(1_000_000_000)].into()))
    }

    fn swapped(&mut self, size: u8) -> Option<Expression> {
        Some(Expression::Unary(Unary::SwapBytes(size), self.expression()?.into()))
    }

    fn arguments(&mut self, count: usize) -> Option<Vec<Expression>> {
        (0..count).map(|index| (index == 0 || self.eat(",")).then(|| self.expression())?).collect()
    }

    /// `, {VALUE, "NAME"}` and so on. Values that are unknown can never match, and are left out.
    fn names(&mut self) -> Option<Names> {
        let mut names = Names::new();
        while self.eat(",") && self.eat("{") {
            if self.eat("}") {
                continue;
            }
            if let [Expression::Number(value), Expression::Text(name)] = &self.arguments(2)?[..] {
                names.push((value.bits, name.clone()));
            }
            self.expect("}")?;
        }
        Some(names)
    }
}

fn int(value: u64) -> Expression {
    Expression::Number(Number::new(value, Integer::INT))
}
