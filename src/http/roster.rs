//! Everyone who has had a token since the start, and the tokens that hold now.
//!
//! An owner is a place here. Places are never taken out or given away, so what one leaves behind cannot pass to another.
//! A name keeps its place through any change of token while it stays in the file. Once it has left, only the token that
//! it left with shows that the same person is back; with any other it is somebody new.

use subtle::ConstantTimeEq;

use super::tokens::{Role, Token};
use crate::engine::{Owner, Scope};

#[derive(Default)]
pub struct Roster(Vec<Place>);

struct Place {
    name: String,
    /// What lists and the log call it. That is `name`, until the name passes to another place.
    label: String,
    /// The last that it had.
    secret: String,
    /// None once the token has been taken away.
    role: Option<Role>,
}

/// Who a request is from.
#[derive(Clone, Copy)]
pub struct Identity {
    pub owner: Owner,
    pub role: Role,
}

pub struct Member {
    pub owner: Owner,
    pub name: String,
    /// None if the name has no token.
    pub role: Option<Role>,
}

impl Identity {
    /// Everyone, on a server with no tokens.
    pub const ANONYMOUS: Self = Self { owner: Owner(0), role: Role::User };

    pub fn scope(self) -> Scope {
        match self.role {
            Role::User => Scope::Only(self.owner),
            Role::Admin | Role::Metrics => Scope::Everyone,
        }
    }
}

impl Roster {
    /// Has only the owner of `Identity::ANONYMOUS`.
    pub fn anonymous() -> Self {
        Self(vec![Place::new("anonymous")])
    }

    pub fn replace_tokens(&mut self, tokens: Vec<Token>) {
        let owners = Vec::from_iter(tokens.iter().map(|token| self.find_or_add_place(token)));
        for place in &mut self.0 {
            place.role = None;
        }
        for (Token { name, secret, role }, owner) in tokens.into_iter().zip(owners) {
            // No name has a colon, so these labels are nobody's name.
            for (number, place) in (1..).zip(self.0.iter_mut().filter(|place| place.name == name)) {
                place.label = format!("{name}:former-{number}");
            }
            self.0[owner.0] = Place { label: name.clone(), name, secret, role: Some(role) };
        }
    }

    fn find_or_add_place(&mut self, token: &Token) -> Owner {
        let with_secret = self.0.iter().position(|place| place.name == token.name && place.secret == token.secret);
        let present = self.0.iter().position(|place| place.name == token.name && place.role.is_some());
        Owner(with_secret.or(present).unwrap_or_else(|| {
            self.0.push(Place::new(&token.name));
            self.0.len() - 1
        }))
    }

    /// Every token is compared in full, so the time taken says nothing about a guess.
    pub fn find(&self, given: &str) -> Option<Identity> {
        let mut found = None;
        for (index, place) in self.0.iter().enumerate() {
            let Some(role) = place.role else { continue };
            if place.secret.as_bytes().ct_eq(given.as_bytes()).into() {
                found = Some(Identity { owner: Owner(index), role });
            }
        }
        found
    }

    pub fn name_of(&self, owner: Owner) -> &str {
        &self.0[owner.0].label
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        let places = self.0.iter().enumerate();
        places.map(|(index, place)| Member { owner: Owner(index), name: place.label.clone(), role: place.role })
    }
}

impl Place {
    fn new(name: &str) -> Self {
        Self { name: name.into(), label: name.into(), secret: String::new(), role: None }
    }
}
