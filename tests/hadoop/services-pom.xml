<!-- What the Router and the KMS need beyond pom.xml. These jars are on no other daemon's class path. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>yarnfs</groupId>
  <artifactId>hadoop-service-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <hadoop>3.4.2</hadoop>
    <excludeTransitive>true</excludeTransitive>
  </properties>
  <dependencies>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs-rbf</artifactId><version>${hadoop}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-federation-balance</artifactId><version>${hadoop}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-kms</artifactId><version>${hadoop}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>jul-to-slf4j</artifactId><version>1.7.36</version></dependency>
  </dependencies>
  <profiles>
    <profile><id>services</id></profile>
  </profiles>
</project>
