//! The default store: one SQLite file in the state directory.

use std::fs::{DirBuilder, File, TryLockError};
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OptionalExtension, params};

use super::{PoolState, Record, Retention, Store, Write};
use crate::engine::Decision;
use crate::history::Bucket;
use crate::units::{Rate, Time};

const FORMAT: u32 = 1;
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE history (
        pool TEXT NOT NULL, start INTEGER NOT NULL, mean REAL NOT NULL, peak REAL NOT NULL, PRIMARY KEY (pool, start)
    ) WITHOUT ROWID;
    CREATE TABLE decision (pool TEXT NOT NULL, at INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE INDEX decision_by_time ON decision (pool, at);
    CREATE TABLE state (pool TEXT PRIMARY KEY, json TEXT NOT NULL);
    PRAGMA user_version = 1;
    COMMIT;";
/// Bounds the file even for a pool that changes every second.
const MOST_DECISIONS: u32 = 100_000;

pub struct Sqlite {
    connection: Connection,
    _lock: File,
}

impl Sqlite {
    pub fn open(directory: &Path) -> Result<Self> {
        let shown = directory.display();
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .with_context(|| format!("cannot create {shown}"))?;
        let lock = File::create(directory.join("lock")).with_context(|| format!("cannot write in {shown}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another controller is using {shown}; stop it, or set a different `state_dir`")
            }
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        let path = directory.join("warmfront.db");
        let connection = connect(&path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { connection, _lock: lock })
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    // Exclusive locking needs no shared-memory file, so the store still opens on a full disk.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL;")?;
    let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(format <= FORMAT, "a later warmfront wrote it, in format {format}; this one reads up to {FORMAT}");
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 4194304;")?;
    if format == 0 {
        connection.execute_batch(SCHEMA)?;
    }
    Ok(connection)
}

impl Store for Sqlite {
    fn write(&mut self, writes: &[Write]) -> Result<()> {
        let transaction = self.connection.transaction()?;
        for Write { pool, record } in writes {
            match record {
                Record::History(buckets) => {
                    let mut insert = transaction.prepare_cached("REPLACE INTO history VALUES (?, ?, ?, ?)")?;
                    for Bucket { start, mean, peak } in buckets {
                        insert.execute(params![pool, start.seconds(), mean.per_second(), peak.per_second()])?;
                    }
                }
                Record::Decision(decision) => {
                    let row = params![pool, decision.at.millis(), serde_json::to_string(decision)?];
                    transaction.prepare_cached("INSERT INTO decision VALUES (?, ?, ?)")?.execute(row)?;
                }
                Record::State(state) => {
                    let row = params![pool, serde_json::to_string(state)?];
                    transaction.prepare_cached("REPLACE INTO state VALUES (?, ?)")?.execute(row)?;
                }
            }
        }
        Ok(transaction.commit()?)
    }

    fn history(&mut self, pool: &str, period: Range<Time>) -> Result<Vec<Bucket>> {
        let query = "SELECT start, mean, peak FROM history WHERE pool = ? AND start >= ? AND start < ? ORDER BY start";
        let mut select = self.connection.prepare_cached(query)?;
        let buckets = select.query_map(params![pool, period.start.seconds(), period.end.seconds()], |row| {
            Ok(Bucket {
                start: Time::from_seconds(row.get(0)?),
                mean: Rate::clamped(row.get(1)?),
                peak: Rate::clamped(row.get(2)?),
            })
        })?;
        Ok(buckets.collect::<Result<_, _>>()?)
    }

    fn decisions(&mut self, pool: &str, until: Time, limit: u32) -> Result<Vec<Decision>> {
        let query = "SELECT json FROM decision WHERE pool = ? AND at <= ? ORDER BY at DESC, rowid DESC LIMIT ?";
        let mut select = self.connection.prepare_cached(query)?;
        let rows = select.query_map(params![pool, until.millis(), limit], |row| row.get::<_, String>(0))?;
        let mut decisions = rows.map(|json| Ok(serde_json::from_str(&json?)?)).collect::<Result<Vec<_>>>()?;
        decisions.reverse();
        Ok(decisions)
    }

    fn state(&mut self, pool: &str) -> Result<PoolState> {
        let json: Option<String> =
            self.connection.query_row("SELECT json FROM state WHERE pool = ?", [pool], |row| row.get(0)).optional()?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    fn prune(&mut self, now: Time, retention: &Retention) -> Result<()> {
        let pools = self
            .connection
            .prepare("SELECT pool FROM state")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<Vec<String>, _>>()?;
        for pool in pools {
            // Counted back from the newest bucket as well, so that a clock set years ahead erases nothing.
            let newest = "(SELECT start FROM history WHERE pool = ?1 ORDER BY start DESC LIMIT 1 OFFSET 8640)";
            self.connection.execute(
                &format!("DELETE FROM history WHERE pool = ?1 AND start < min(?2, {newest} + 86400) - ?3"),
                params![pool, now.seconds(), retention.history.as_secs() as i64],
            )?;
            let oldest_kept = "(SELECT at FROM decision WHERE pool = ?1 ORDER BY at DESC LIMIT 1 OFFSET ?3)";
            self.connection.execute(
                &format!("DELETE FROM decision WHERE pool = ?1 AND at < max(?2, coalesce({oldest_kept}, 0))"),
                params![pool, (now - retention.decisions).millis(), MOST_DECISIONS],
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::BUCKET;
    use crate::testing::{MONDAY, rate};
    use crate::units::span::DAY;

    fn write(record: Record) -> Write {
        Write { pool: "orders".into(), record }
    }

    fn days(count: u32) -> Vec<Bucket> {
        (0..count * 8640)
            .map(|index| Bucket { start: MONDAY + index * BUCKET, mean: rate(0.1), peak: rate(3.0) })
            .collect()
    }

    fn all(store: &mut Sqlite) -> Vec<Bucket> {
        store.history("orders", MONDAY..MONDAY + 100 * DAY).unwrap()
    }

    #[test]
    fn what_is_written_is_there_after_reopening() {
        let directory = tempfile::tempdir().unwrap();
        let decision = Decision { at: MONDAY, reasons: vec![crate::reason::Reason::Blind], ..Decision::default() };
        let mut state = PoolState::default();
        state.engine.overrides.paused = true;
        let records =
            [Record::History(days(1)), Record::Decision(decision.clone()), Record::State(state.clone().into())];
        Sqlite::open(directory.path()).unwrap().write(&records.map(write)).unwrap();

        let mut store = Sqlite::open(directory.path()).unwrap();
        assert_eq!(all(&mut store), days(1));
        assert_eq!(store.decisions("orders", MONDAY, 5).unwrap(), [decision]);
        assert_eq!((store.state("orders").unwrap(), store.state("other").unwrap()), (state, PoolState::default()));
    }

    #[test]
    fn retention_drops_old_records_but_a_wrong_clock_does_not_drop_history() {
        let directory = tempfile::tempdir().unwrap();
        let mut store = Sqlite::open(directory.path()).unwrap();
        let records = [Record::History(days(4)), Record::Decision(Decision::default()), Record::State(Box::default())];
        store.write(&records.map(write)).unwrap();
        for now in [MONDAY + 4 * DAY, MONDAY + 4000 * DAY] {
            store.prune(now, &Retention { history: 2 * DAY, decisions: DAY }).unwrap();
            assert_eq!(all(&mut store)[0].start, MONDAY + 2 * DAY - BUCKET);
        }
        assert_eq!(store.decisions("orders", MONDAY, 5).unwrap(), []);
    }

    #[test]
    fn a_later_format_is_refused_untouched() {
        let directory = tempfile::tempdir().unwrap();
        Sqlite::open(directory.path()).unwrap().connection.execute_batch("PRAGMA user_version = 2").unwrap();
        assert!(format!("{:#}", Sqlite::open(directory.path()).err().unwrap()).contains("in format 2"));
    }
}
