//! PTX's words, numbers and punctuation.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("line {line} of the PTX: expected {expected}")]
pub struct SyntaxError {
    line: usize,
    expected: &'static str,
}

pub type Result<T> = std::result::Result<T, SyntaxError>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// A name, or an opcode with its modifiers.
    Word(&'a str),
    /// Without its dot.
    Directive(&'a str),
    Number(&'a str),
    Quoted(&'a str),
    Punctuation(char),
    End,
}

pub struct Tokens<'a> {
    text: &'a str,
    /// What follows `next`.
    rest: &'a str,
    next: Token<'a>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { text, rest: text, next: Token::End };
        tokens.take();
        tokens
    }

    pub fn peek(&self) -> Token<'a> {
        self.next
    }

    pub fn take(&mut self) -> Token<'a> {
        let following = self.scan();
        std::mem::replace(&mut self.next, following)
    }

    /// Takes the next token if it is this punctuation.
    pub fn skip(&mut self, mark: char) -> bool {
        let is_there = self.next == Token::Punctuation(mark);
        if is_there {
            self.take();
        }
        is_there
    }

    pub fn expect(&mut self, mark: char) -> Result<()> {
        if self.skip(mark) { Ok(()) } else { Err(self.error("other punctuation")) }
    }

    pub fn word(&mut self) -> Result<&'a str> {
        match self.take() {
            Token::Word(word) => Ok(word),
            _ => Err(self.error("a name")),
        }
    }

    pub fn count(&mut self) -> Result<u64> {
        let number = if let Token::Number(text) = self.take() { integer(text) } else { None };
        number.ok_or_else(|| self.error("a whole number"))
    }

    pub fn skip_past(&mut self, mark: char) -> Result<()> {
        while !self.skip(mark) {
            if self.take() == Token::End {
                return Err(self.error("more"));
            }
        }
        Ok(())
    }

    pub fn error(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { line: self.text[..self.text.len() - self.rest.len()].lines().count(), expected }
    }

    fn scan(&mut self) -> Token<'a> {
        self.skip_blanks();
        let Some(first) = self.rest.chars().next() else { return Token::End };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_$".contains(&byte);
        match first {
            '"' => {
                let (quoted, rest) = self.rest[1..].split_once('"').unwrap_or((&self.rest[1..], ""));
                self.rest = rest;
                Token::Quoted(quoted)
            }
            '.' => Token::Directive(&self.cut(|bytes, at| is_plain(bytes[at]))[1..]),
            '0'..='9' => Token::Number(self.cut(|bytes, at| {
                let is_exponent_sign =
                    b"+-".contains(&bytes[at]) && bytes[at - 1] | 0x20 == b'e' && bytes[..at].contains(&b'.');
                is_plain(bytes[at]) || bytes[at] == b'.' || is_exponent_sign
            })),
            'a'..='z' | 'A'..='Z' | '_' | '$' | '%' => Token::Word(self.cut(|bytes, at| {
                let is_double_colon = bytes[at] == b':' && (bytes[at - 1] == b':' || bytes.get(at + 1) == Some(&b':'));
                is_plain(bytes[at]) || bytes[at] == b'.' || is_double_colon
            })),
            mark => {
                self.rest = &self.rest[mark.len_utf8()..];
                Token::Punctuation(mark)
            }
        }
    }

    /// The first byte, and those after it for which `goes_on` holds. All of them are ASCII.
    fn cut(&mut self, goes_on: impl Fn(&[u8], usize) -> bool) -> &'a str {
        let bytes = self.rest.as_bytes();
        let (token, rest) = self.rest.split_at((1..bytes.len()).find(|&at| !goes_on(bytes, at)).unwrap_or(bytes.len()));
        self.rest = rest;
        token
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return,
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
    }
}

/// As C writes one.
pub fn integer(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches('U');
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', _, ..] => (digits, 8),
        _ => (digits, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
