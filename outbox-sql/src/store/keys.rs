//! An outbox row's ids and type, as the table of dead letters keeps them.

use outbox_core::Fault;

use super::{MAX_KEY_BYTES, OutboxTable};
use crate::{
    Dialect, catalog,
    connection::Connection,
    layout::{Columns, catalog_name},
};

const UNTAGGED: i64 = 65_535;

impl OutboxTable {
    /// A profile that is denied the catalog is taken to have no such columns.
    pub(crate) async fn find_untagged_keys(&self, connection: &Connection) -> Result<(), Fault> {
        let layout = &self.layout;
        if layout.dialect != Dialect::Db2i || self.untagged_keys.get().is_some() {
            return Ok(());
        }
        let table = match catalog::Table::read(&layout.outbox, layout.dialect, connection).await {
            Err(fault) if fault.scope() == outbox_core::Scope::Connection => return Err(fault),
            read => read.ok().flatten(),
        };
        let is_untagged = |key: &&String| {
            let column = table.as_ref().and_then(|it| it.column(&catalog_name(key, layout.syntax())));
            column.is_some_and(|column| column.declared.ccsid == Some(UNTAGGED))
        };
        let Columns { event_id, event_type, aggregate_id, .. } = &layout.columns;
        let keys = [event_id, event_type, aggregate_id].into_iter();
        self.untagged_keys.get_or_init(|| keys.filter(is_untagged).cloned().collect());
        Ok(())
    }

    /// A key column as text that can be converted. Db2 never converts CCSID 65535, so such a column
    /// is first labelled with the job's CCSID, in which the driver reads it too.
    pub(crate) fn tagged(&self, row: &str, column: &str) -> String {
        if self.untagged_keys.get().is_some_and(|keys| keys.iter().any(|key| key == column)) {
            return format!("CAST({row}{column} AS VARCHAR({MAX_KEY_BYTES}) FOR SBCS DATA)");
        }
        format!("{row}{column}")
    }

    /// The event id, event type and aggregate id of outbox row `E`.
    pub(super) fn copied_keys(&self) -> [String; 3] {
        let syntax = self.layout.syntax();
        let Columns { event_id, event_type, aggregate_id, .. } = &self.layout.columns;
        let [event_id, event_type, aggregate_id] = [event_id, event_type, aggregate_id]
            .map(|column| syntax.varchar(&self.tagged("E.", column), MAX_KEY_BYTES));
        [event_id, syntax.unpadded(&event_type), syntax.unpadded(&aggregate_id)]
    }
}
