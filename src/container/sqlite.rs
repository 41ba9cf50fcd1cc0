//! An SQLite database, such as the kernel caches of MIOpen and rocFFT.
//!
//! A value is cut into pages at any byte, so only SQLite can put it together for the search.

use rusqlite::ErrorCode::{OutOfMemory, Unknown};
use rusqlite::{Connection, MAIN_DB};
use std::io::Read;

use super::allowance::PART_COST;
use super::formats::Format;
use super::member::cannot_search;
use super::scope::Scope;
use super::{embedded, rewrite_member};
use crate::error::{Result, invalid, refused};

pub(super) const MAGIC: &[u8] = b"SQLite format 3\0";
const LOG_HEADER_SIZE: usize = 32;

/// The largest block that SQLite allocates.
const MAX_SIZE: usize = 0x7fff_fe00;

/// Views and virtual tables have no root page. They, and columns that are computed when they are
/// read, store nothing and could run any expression.
const TABLES: &str = "
    SELECT t.name, printf('SELECT %s FROM \"%w\"', group_concat(printf('\"%w\"', c.name)), t.name)
    FROM sqlite_schema AS t, pragma_table_xinfo(t.name) AS c
    WHERE t.type = 'table' AND t.rootpage > 0 AND t.sql LIKE 'CREATE TABLE%' AND c.hidden != 2
    GROUP BY t.name";

pub(super) fn search(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    if input.len() > MAX_SIZE {
        return Err(invalid!("the SQLite database is past the limit of 2 GiB"));
    }
    match search_tables(input, scope) {
        Ok(()) => Ok(None),
        // A table may be sound and still need what only its own program has, such as a collation.
        Err(error) if matches!(error.sqlite_error_code(), Some(OutOfMemory | Unknown)) => Err(
            cannot_search(crate::printable(error.to_string().as_bytes())),
        ),
        Err(error) => {
            let cause = crate::printable(error.to_string().as_bytes());
            scope.tolerate(invalid!("the SQLite database is damaged: {cause}"))?;
            embedded::search_file(input, scope)
        }
    }
}

fn search_tables(input: &[u8], scope: &mut Scope) -> rusqlite::Result<()> {
    let mut database = Connection::open_in_memory()?;
    // Bytes 18 and 19 ask for a write-ahead log, which a database in memory cannot have.
    let (front, back) = (input.take(18), input.get(20..).unwrap_or_default());
    let without_log = front.chain(&[1, 1][..]).chain(back);
    database.deserialize_read_exact(MAIN_DB, without_log, input.len(), true)?;
    database.pragma_update(None, "trusted_schema", false)?;
    database.pragma_update(None, "cell_size_check", true)?;
    let mut tables = database.prepare(TABLES)?;
    for table in tables.query_map([], |row| <(String, String)>::try_from(row))? {
        let (table, query) = table?;
        let mut query = database.prepare(&query)?;
        let columns = query.column_count();
        let (mut rows, mut number) = (query.query([])?, 0);
        while let Some(row) = rows.next()? {
            number += 1;
            let mut cost = PART_COST;
            for value in (0..columns).filter_map(|at| row.get_ref(at).ok()?.as_bytes().ok()) {
                cost += value.len();
                if !Format::of(value).is_opaque() || embedded::first_sign(value).is_some() {
                    let name = format!("table {table}, row {number}");
                    scope.part(name.as_bytes(), |scope| rewrite_member(value, scope));
                }
            }
            // The pages of a damaged table can lead to the same rows again and again.
            if scope.allowance().read(cost as u64).is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Whether it is a write-ahead log that holds pages.
pub(super) fn is_log(bytes: &[u8]) -> bool {
    matches!(bytes, [0x37, 0x7f, 0x06, 0x82 | 0x83, ..]) && bytes.len() > LOG_HEADER_SIZE
}

pub(super) fn refuse_log(_: &[u8], _: &mut Scope) -> Result<Option<Vec<u8>>> {
    Err(refused!(
        "the write-ahead log of an SQLite database cannot be searched for device code: \
         close the database or run `PRAGMA wal_checkpoint(TRUNCATE)` on it, or exclude the log"
    ))
}
