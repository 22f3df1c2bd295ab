CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY,
    item TEXT NOT NULL,
    total REAL NOT NULL,
    refunded REAL NOT NULL DEFAULT 0,
    note TEXT NOT NULL DEFAULT 'notes/refunds.md'
);
INSERT OR IGNORE INTO orders (id, item, total) VALUES
    ('A-1001', 'Keyboard', 129),
    ('A-1002', '显示器', 1899),
    ('A-1003', 'Standing desk', 6200);
