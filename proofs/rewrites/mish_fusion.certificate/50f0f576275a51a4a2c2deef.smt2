; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: (u0*(2*u1 + -1) = u0*(2*u1 + -1)) = true
(set-logic ALL)
(declare-fun x1 () Real)
(declare-fun x2 () Real)
(assert (> x2 0.0))
(define-fun t1 () Real (* x1 (+ (* 2.0 x2) (- 1.0))))
(assert (not (= (= t1 t1) true)))
(check-sat)
