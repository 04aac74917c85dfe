<!-- Tez and its examples, without Hadoop: what Tez ships as its "minimal" archive. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>yarnfs</groupId>
  <artifactId>tez-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties><tez>0.10.5</tez></properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.tez</groupId><artifactId>tez-dag</artifactId><version>${tez}</version>
      <exclusions><exclusion><groupId>org.apache.hadoop</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.tez</groupId><artifactId>tez-examples</artifactId><version>${tez}</version>
      <exclusions><exclusion><groupId>org.apache.hadoop</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
  </dependencies>
</project>
