package main

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// examples/setup.sh installs these, and Java.
const (
	quartzJar = "/usr/share/java/quartz2.jar"
	classPath = quartzJar + ":/usr/share/java/HikariCP.jar:/usr/share/java/c3p0.jar:/usr/share/java/mariadb-java-client.jar" +
		":/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-simple.jar"
)

func (s *site) quartzFleet(nodes, jobs int) (*fleet, error) {
	schema, err := quartzSchema()
	if err != nil {
		return nil, fmt.Errorf("reading Quartz, which examples/setup.sh installs: %w", err)
	}
	db, config, err := s.database()
	if err != nil {
		return nil, err
	}
	config.MultiStatements = true
	loader, err := s.connect(config)
	if err == nil {
		err = execAll(loader, string(schema))
	}
	if err != nil {
		return nil, err
	}
	source, classes := filepath.Join(testdb.Root(), "internal", "testing", "bench", "testdata"), s.server.Local.Dir
	compile := exec.Command("javac", "-cp", classPath, "-d", classes, filepath.Join(source, "QuartzNode.java"))
	if output, err := compile.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling Quartz's node: %w: %s", err, output)
	}
	f, err := s.startFleet("Quartz", db, nodes, jobs, func(i int) *exec.Cmd {
		return exec.Command("java", "-cp", classes+":"+classPath, "-Duser.timezone=UTC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-Dorg.quartz.properties="+filepath.Join(source, "quartz.properties"),
			fmt.Sprint("-Dorg.quartz.scheduler.instanceId=", i),
			fmt.Sprint("-Dorg.quartz.dataSource.db.maxConnections=", poolSize),
			"-Dorg.quartz.dataSource.db.URL=jdbc:mariadb://"+config.Addr+"/"+config.DBName+"?user="+config.User,
			"QuartzNode")
	})
	if err != nil {
		return nil, err
	}
	// Quartz takes far longer to store its jobs than to run them, so that is done once.
	err = f.dueAt(time.Now().Add(12 * time.Hour))
	f.move = func(tick time.Time) error {
		// A trigger that is still being completed would get its own next time back.
		for fired := 1; fired > 0; time.Sleep(100 * time.Millisecond) {
			if err := db.QueryRow("SELECT COUNT(*) FROM QRTZ_FIRED_TRIGGERS").Scan(&fired); err != nil {
				return err
			}
		}
		return changes(int64(jobs))(db.Exec("UPDATE QRTZ_TRIGGERS SET NEXT_FIRE_TIME = ?", tick.UnixMilli()))
	}
	return f, err
}

func quartzSchema() ([]byte, error) {
	jar, err := zip.OpenReader(quartzJar)
	if err != nil {
		return nil, err
	}
	defer func() { _ = jar.Close() }()
	return fs.ReadFile(jar, "org/quartz/impl/jdbcjobstore/tables_mysql_innodb.sql")
}
