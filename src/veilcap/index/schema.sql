-- Version 2. A picture is known by its file's content, and any number of files may hold it.
-- When a file is turned or gets new metadata, it holds a new picture of the same lineage.
-- People's corrections belong to the lineage, and so they stay.
-- Without comments, all of this must fit into the file's first page. SQLite would put a second
-- one at the end, and nothing could be rescued from a copy that was cut short.

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE pictures (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used twice, so readers may keep embeddings
    content TEXT NOT NULL UNIQUE,          -- SHA-256 of the file; of what is within, if age sealed it
    pages INTEGER NOT NULL DEFAULT 1,      -- of the document that it begins. Later ones add #page=N to `content`
    taken TEXT,                            -- what the file itself says; `files` has the final date
    caption TEXT,                          -- the model's; NULL until it is written
    confidence REAL,
    uncertain INTEGER NOT NULL DEFAULT 0,
    model TEXT,
    text TEXT,                             -- what OCR read; NULL if it has not run
    lineage INTEGER NOT NULL DEFAULT 0,    -- the id of the first picture of its lineage
    steps TEXT NOT NULL DEFAULT '{}'       -- JSON: the identity of each step whose result is stored
);
CREATE INDEX pictures_of_lineage ON pictures (lineage);

-- Later pages and a video's later frames have a row each, with #page=N after `place` and `name`.
CREATE TABLE files (
    number INTEGER PRIMARY KEY,
    place TEXT NOT NULL UNIQUE,  -- a hash of the address, since a URL's query may hold a secret
    location BLOB NOT NULL,      -- the absolute path, or the URL as it may be shown
    name BLOB NOT NULL UNIQUE,   -- in results. Both are bytes, since names need not be UTF-8
    size INTEGER,
    stamp TEXT,
    picture INTEGER NOT NULL REFERENCES pictures,
    page INTEGER NOT NULL DEFAULT 1,
    time REAL,                   -- seconds into a video; NULL for any other file
    -- Copies of one picture may differ in their sidecars and names, and so in these three.
    taken TEXT,                  -- 2024, 2024-05, 2024-05-17 or 2024-05-17T14:03:00
    metadata TEXT,               -- JSON: the description, title, keywords, people, rating and place
    metadata_stamp TEXT          -- changes with all that they were read from
);
CREATE INDEX files_of_picture ON files (picture);
CREATE INDEX newest_first ON files (taken DESC, picture);

-- Large results lie apart, so that loading one kind does not read the others.
CREATE TABLE embeddings (
    picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
    vector BLOB NOT NULL  -- little-endian float16, of length 1. A blank picture has no row
);
CREATE TABLE thumbnails (
    picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);
CREATE TABLE signatures (
    picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
    signature BLOB NOT NULL  -- see media/signature.py
);
-- The results of steps that have no column of their own.
CREATE TABLE results (
    picture INTEGER NOT NULL REFERENCES pictures ON DELETE CASCADE,
    step TEXT NOT NULL,
    value TEXT NOT NULL,  -- JSON
    UNIQUE (picture, step)
);

-- The next four tables outlive a lineage's pictures if it was ever corrected.
CREATE TABLE corrections (
    lineage INTEGER PRIMARY KEY,
    correction TEXT  -- a person's caption; NULL once it has been cleared
);
CREATE TABLE earlier_corrections (
    lineage INTEGER NOT NULL,
    correction TEXT NOT NULL,
    replaced TEXT NOT NULL  -- when, in UTC
);
CREATE INDEX earlier_of_lineage ON earlier_corrections (lineage);
-- The files that last held a corrected picture, so that it can be named when they are gone.
CREATE TABLE corrected_files (
    lineage INTEGER NOT NULL,
    name BLOB NOT NULL,
    location BLOB NOT NULL,
    UNIQUE (lineage, name, location)
);
-- Short hashes, by which a returning file or a row of an export is recognised.
CREATE TABLE hashes (
    lineage INTEGER NOT NULL,
    kind TEXT NOT NULL,  -- what was hashed: see `Kind` in hashes.py
    hash TEXT NOT NULL,
    UNIQUE (lineage, kind, hash)
);
CREATE INDEX lineages_with_hash ON hashes (hash);

-- A row for each row of `files`, whose rowid is `picture << 32 | number`. See words.py.
CREATE VIRTUAL TABLE words USING fts5 (
    people, own, visible, model, name, paged, columnsize=0,
    tokenize = "unicode61 remove_diacritics 0 categories 'L* N* Co M*'"
);

CREATE TRIGGER file_is_dropped AFTER DELETE ON files
BEGIN
    DELETE FROM words WHERE rowid = old.picture << 32 | old.number;
    INSERT OR IGNORE INTO facts VALUES ('has traces', '');
END;
