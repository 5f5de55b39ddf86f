"""One request on its way through a model: its inputs going out, and its results coming back."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from concurrent.futures import Future

from ...analysis import Stage, stages_for
from ...media.reader import Budget, Reader
from ...media.windows import plan_inputs, with_defaults
from ...wire import Notice, Options
from ..model.hooks import Model
from .description import describe
from .failures import as_notice
from .inputs.adaptive import AdaptiveFeeder
from .inputs.feeder import Feeder, Input
from .messages import Reply, Request, split_name
from .option_use import check_views, pass_over_unusable, refuse_unusable
from .replies import ReplyBuilder, check_reply_size, text_reply
from .slices import Slicer
from .upload import Upload, batch_of


class Job:
    """One request on its way through a model.

    The scheduler takes its inputs one at a time and hands back their outputs. `reply` is None until
    the request has been answered or has failed. `may_be_long` is set once it is known to be more
    than one small frame. `future` gives the reply or its last piece. Cancelling it ends the work.
    """

    def __init__(
        self,
        name: str,
        request: Request,
        model: Model,
        threads: int,
        reply_bytes: int,
        hurried: bool,
    ) -> None:
        self.request, self.hurried = request, hurried
        self.reply: Reply | None = None
        self.has_begun = self.is_spent = self.may_be_long = False
        self._name, self._model, self._reply_bytes = name, model, reply_bytes
        self._slicer = slicer = Slicer(model.config.limits.seconds, request.gone)
        self._budget = Budget(model.config.limits, threads, self._slicer)
        self.future: Future[Reply] = Future()
        self.future.add_done_callback(lambda _: slicer.cancel())
        self._builder: ReplyBuilder | None = None
        self._feeder: Feeder | None = None
        self._inputs: Generator[Input | None, None, None] = self._produce()

    @property
    def frames(self) -> int:
        """How many frames have been decoded for it."""
        return self._feeder.frames if self._feeder else 0

    @property
    def awaits_results(self) -> bool:
        """Whether it can do nothing more until the model has run on what it gave."""
        return self.is_spent or bool(self._feeder and self._feeder.awaits_results)

    @property
    def is_over(self) -> bool:
        return bool(self.reply or (self.is_spent and self._builder and self._builder.complete))

    def advance(self) -> Input | None:
        """The next input. None if a slice has passed without one, or if it `awaits_results`."""
        self.has_begun = True
        try:
            return next(self._inputs)
        except StopIteration:
            self.is_spent = True
        except Exception as error:
            self.fail(error)
        return None

    def cancel(self) -> None:
        """End the work at its next check. Any thread may call this."""
        self._slicer.cancel()

    def fail(self, error: Exception) -> None:
        if self.reply is None:
            notice = as_notice(error, self.request, split_name(self._name)[1])
            self.reply = self._builder.failure(notice) if self._builder else Reply.failure(notice)
        self.is_spent = True
        self._inputs.close()

    def send_ready(self) -> None:
        """Pass on the results that are ready, if the reply is streamed."""
        if self.reply is None and self._builder:
            self._builder.flush()

    def finish(self) -> Reply:
        try:
            if self.reply is None and self._builder:
                self.reply = self._builder.finish(self._feeder.summary() if self._feeder else {})
        except Exception as error:
            self.fail(error)
        self._slicer.close()
        assert self.reply
        return self.reply

    def _produce(self) -> Generator[Input | None, None, None]:
        model, config = self._model, self._model.config
        self._slicer.check()
        upload = Upload.of(self.request, config.limits)
        if upload.options.describe:
            self.reply = describe(self._name, model, upload.earlier_facts)
            return
        if upload.options.prompts and upload.is_empty:
            self.reply = self._embed_texts(upload.options, upload.warnings)
            return
        if upload.opens_at_once:
            reader, options = upload.open(self._budget)
        else:
            self.may_be_long = True
            reader, options = yield from self._slicer.run(lambda: upload.open(self._budget))
        options = self._usable(with_defaults(options, reader, config.defaults), reader)
        plan = plan_inputs(reader, options, config.clip_frames, config.limits)
        self.may_be_long |= reader.source.frames > 1
        self._builder = ReplyBuilder(
            self._name,
            reader,
            [positions[0] for positions in plan],
            self._reply_bytes,
            stages=self._stages(options),
            raw=model.framelane_task.gives_arrays,
            streams=options.stream,
            send=self.request.send,
        )
        feeder = AdaptiveFeeder if options.adaptive or options.auto_rate else Feeder
        self._feeder = feeder(model, reader, options, self._slicer, self._builder.add)
        yield from self._feeder.inputs(plan)

    def _embed_texts(self, options: Options, warnings: Sequence[Notice]) -> Reply:
        refuse_unusable(self._model, options)
        texts = options.prompts or ()
        embeddings = self._model.framelane_task.embed_texts(texts)
        reply = text_reply(self._name, texts, embeddings, warnings)
        check_reply_size(len(reply.body), self._reply_bytes, "send fewer prompts")
        return reply

    def _usable(self, options: Options, reader: Reader) -> Options:
        """The options that the model acts on. Those that it must not ignore are refused."""
        model = self._model
        if split_name(self._name)[1]:
            is_first = not batch_of(reader).results
            options, reader.warnings = pass_over_unusable(model, options, reader.warnings, is_first)
        refuse_unusable(model, options)
        check_views(model, options)
        model.framelane_task.check_options(options)
        return options

    def _stages(self, options: Options) -> list[Stage]:
        asked = stages_for(options)
        # Through the class, since a custom handler may keep something else as `self.stages`.
        return [*asked, *type(self._model).stages(self._model, options)]
