package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// A transaction's first statement may follow the commit of the one before, in one round trip.
// The server has to answer the commit before it runs that statement, which may be slow. A
// pgx.Batch cannot ask for that, so this takes a pipeline, and statements prepared for it.

const (
	// maxPrepared bounds those of one connection.
	maxPrepared = 64
	prepareTime = 250 * time.Millisecond
)

// prepared holds a connection's statements for pipelines. None is prepared while a commit is
// pending, since an error would undo that transaction.
type prepared struct {
	// room is how many more may be prepared. It starts at 0 where pgx is set not to keep
	// statements prepared, or has a tracer, which would miss these.
	room    int
	traced  bool
	byText  map[string]*pgconn.StatementDescription
	missing []string

	forCommit, forQuery pgx.ExtendedQueryBuilder
}

func preparedOn(conn *pgx.Conn) *prepared {
	const key = "github.com/matsgen/matsgen"
	data := conn.PgConn().CustomData()
	p, known := data[key].(*prepared)
	if !known {
		p = &prepared{byText: map[string]*pgconn.StatementDescription{}}
		config := conn.Config()
		if p.traced = config.Tracer != nil; !p.traced && config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
			p.room = maxPrepared
		}
		data[key] = p
	}
	return p
}

// check returns nil if all the statements are prepared, and otherwise notes those that are not.
func (p *prepared) check(steps []sqlpool.Step, others ...string) (err error) {
	one := func(text string) {
		switch {
		case p.byText[text] != nil:
		case p.room <= len(p.missing):
			err = sqltx.ErrCannotOverlap
		default:
			p.missing, err = append(p.missing, text), cmp.Or(err, sqlpool.ErrNotSent)
		}
	}
	for _, step := range steps {
		one(step.SQL)
	}
	for _, text := range others {
		one(text)
	}
	return err
}

// prepareMissing is for a connection that is in no transaction. It closes that rather than
// wait long for a table that is locked.
func (p *prepared) prepareMissing(ctx context.Context, conn *pgx.Conn) {
	if len(p.missing) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, prepareTime)
	defer cancel()
	for _, text := range p.missing {
		if p.byText[text] == nil {
			p.room--
			// It is named as pgx's are, so that classify knows it if it has been deallocated.
			p.byText[text], _ = conn.PgConn().Prepare(ctx, "stmtcache_mats_"+strconv.Itoa(p.room), text, nil)
		}
	}
	p.missing = nil
}

// encode readies the application's arguments. A panic of one must not take the connection with
// it, while that holds another's transaction.
func (p *prepared) encode(conn *pgx.Conn, text string, args []any) (encoded bool) {
	defer func() { _ = recover() }()
	return p.forQuery.Build(conn.TypeMap(), p.byText[text], args) == nil
}

// sendAfterCommit sends s.Commit, s.Opening and then the statement. An error of the commit
// has the server skip the rest, and is returned as it is, for the commit's owner.
func sendAfterCommit(ctx context.Context, conn *pgx.Conn, s sqltx.Statement, args []any) (results, error) {
	p, pending := preparedOn(conn), s.Commit
	if err := p.check(pending.Steps, s.Opening[0], s.SQL); err != nil {
		return nil, err
	}
	if conn.PgConn().TxStatus() != inTransaction || !p.encode(conn, s.SQL, args) {
		return nil, sqlpool.ErrNotSent // Each will find its own error.
	}

	// The pipeline ends with the commit's context at first, and afterwards with the statement's.
	both, cancel := context.WithCancel(context.Background())
	r := &pipelineResults{conn: conn, text: s.SQL, pipeline: conn.PgConn().StartPipeline(both), cancel: cancel}
	r.unwatch = context.AfterFunc(pending.Ctx, cancel)
	if err := r.commit(p, s); err != nil {
		_ = r.Close()
		return nil, err
	}
	r.unwatch()
	r.unwatch = context.AfterFunc(ctx, cancel)
	pending.Finish(nil)
	if _, err := r.Exec(); err != nil { // of the opening statement
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// pipelineResults are those of a pipeline that has one statement left.
type pipelineResults struct {
	conn     *pgx.Conn
	text     string
	pipeline *pgconn.Pipeline
	cancel   context.CancelFunc
	unwatch  func() bool
}

// commit sends everything, and reads as far as the commit's result.
func (r *pipelineResults) commit(p *prepared, s sqltx.Statement) error {
	for _, step := range s.Commit.Steps {
		description := p.byText[step.SQL]
		if err := p.forCommit.Build(r.conn.TypeMap(), description, step.Args); err != nil {
			return describe(step.SQL, err)
		}
		r.pipeline.SendQueryStatement(description, p.forCommit.ParamValues, p.forCommit.ParamFormats, nil)
	}
	r.pipeline.SendFlushRequest()
	r.pipeline.SendQueryStatement(p.byText[s.Opening[0]], nil, nil, nil)
	r.pipeline.SendQueryStatement(p.byText[s.SQL], p.forQuery.ParamValues, p.forQuery.ParamFormats, slices.Clone(p.forQuery.ResultFormats))
	if err := r.pipeline.Sync(); err != nil {
		return describe(commit, err)
	}
	return readCommit(r, s.Commit.Steps)
}

func (r *pipelineResults) next() (*pgconn.ResultReader, error) {
	next, err := r.pipeline.GetResults()
	reader, ok := next.(*pgconn.ResultReader)
	if !ok {
		return nil, cmp.Or(err, errNoMoreResults)
	}
	return reader, nil
}

func (r *pipelineResults) Exec() (pgconn.CommandTag, error) {
	reader, err := r.next()
	if err != nil {
		return pgconn.CommandTag{}, r.failed(err)
	}
	tag, err := reader.Close()
	return tag, r.failed(err)
}

func (r *pipelineResults) Query() (pgx.Rows, error) {
	reader, err := r.next()
	if err != nil {
		return nil, r.failed(err)
	}
	return pgx.RowsFromResultReader(r.conn.TypeMap(), reader), nil
}

// failed has the statement prepared anew if its tables may have changed, as pgx does.
func (r *pipelineResults) failed(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && (strings.HasPrefix(e.Code, "0A") || strings.HasPrefix(e.Code, "42")) {
		delete(preparedOn(r.conn).byText, r.text)
	}
	return err
}

func (r *pipelineResults) Close() error {
	defer r.cancel()
	defer r.unwatch()
	return r.pipeline.Close()
}
