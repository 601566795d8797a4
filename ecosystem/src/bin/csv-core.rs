//! Reads 4 MiB of records.

use csv_core::{ReadRecordResult, Reader};

fn main() {
    let text = ecosystem::text(4 << 20);
    ecosystem::time(|| {
        let (mut reader, mut rest, mut fields) = (Reader::new(), &text[..], 0);
        let (mut record, mut ends) = ([0; 4096], [0; 1024]);
        loop {
            let (result, read, _, count) = reader.read_record(rest, &mut record, &mut ends);
            (rest, fields) = (&rest[read..], fields + count);
            if result == ReadRecordResult::End {
                return fields;
            }
        }
    });
}
