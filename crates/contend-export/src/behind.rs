//! Leaves the system calls of writing to another thread, since they take about as long as the encoding does.

use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};

const WRITES_BEHIND: usize = 4;

struct Queue(SyncSender<Vec<u8>>);

impl Write for Queue {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.into()).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `produce` should write large pieces. A failure of `output` takes the place of its result.
pub fn write_behind<T>(output: &mut (dyn Write + Send), produce: impl FnOnce(&mut dyn Write) -> T) -> io::Result<T> {
    std::thread::scope(|scope| {
        let (sender, pieces) = sync_channel::<Vec<u8>>(WRITES_BEHIND);
        let writer = scope
            .spawn(|| pieces.into_iter().try_for_each(|piece| output.write_all(&piece)).and_then(|()| output.flush()));
        let produced = produce(&mut Queue(sender));
        writer.join().expect("writing does not panic").map(|()| produced)
    })
}
