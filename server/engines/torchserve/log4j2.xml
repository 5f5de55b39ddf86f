<?xml version="1.0" encoding="UTF-8"?>
<!-- Everything goes to `framelane serve`, which reads it. The access log would hold query strings. -->
<Configuration>
  <Appenders>
    <Console name="out" target="SYSTEM_OUT">
      <PatternLayout pattern="%t|%m%n%throwable{3}"/>
    </Console>
  </Appenders>
  <Loggers>
    <Logger name="MODEL_LOG" level="info"/>
    <Logger name="org.pytorch.serve.wlm.WorkerThread" level="debug">
      <RegexFilter regex="(?s)(Flushing|Looping|Backend response|Connecting|Worker terminated|Shutting down|System state|Backend worker monitoring).*" onMatch="DENY" onMismatch="NEUTRAL"/>
    </Logger>
    <Logger name="io.netty" level="error"/>
    <Root level="warn">
      <AppenderRef ref="out"/>
    </Root>
  </Loggers>
</Configuration>
